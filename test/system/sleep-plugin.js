import { appendFileSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** Notes its start and its end in a file, whose order of lines shows what ran at once. */
export default async function run({ params: { file, queue, ms, gate } }) {
  appendFileSync(file, `+${queue}\n`);
  await sleep(ms);
  while (gate && !existsSync(gate)) await sleep(50);
  appendFileSync(file, `-${queue}\n`);
}
