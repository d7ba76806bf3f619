import { UserError } from '../common/errors.js';
import { run } from './program.js';
import { printable } from './terminal.js';

try {
  await run(process.argv.slice(2));
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  console.error(`batchyard: ${error.message.split('\n').map(printable).join('\n')}`);
  process.exit(1);
}
