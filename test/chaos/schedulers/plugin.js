import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** Leaves its own record of every start and end, outside the database. */
export default async function run({ id, params }) {
  const note = (event) => {
    const line = JSON.stringify({ event, task: String(id), key: params.key, at: Date.now() });
    appendFileSync(process.env.LEDGER, `${line}\n`);
  };
  note('start');
  await sleep(params.sleep);
  note('end');
}
