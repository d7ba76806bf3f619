import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** Notes its start and its end in a file, whose order of lines shows what ran at once. */
export default async function run({ params: { file, queue, ms } }) {
  appendFileSync(file, `+${queue}\n`);
  await sleep(ms);
  appendFileSync(file, `-${queue}\n`);
}
