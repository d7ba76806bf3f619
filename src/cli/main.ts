import { Command } from 'commander';
import { UserError } from '../common/errors.js';
import { addServeCommand } from './serve.js';

const program = new Command('batchyard').description('A batch queue and job console on MongoDB');
addServeCommand(program);

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  program.error(`batchyard: ${error.message}`);
}
