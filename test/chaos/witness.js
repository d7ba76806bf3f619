// The chaos run's plugin. It keeps its own record of when it runs, outside the database.
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const SIGN_OF_LIFE_MS = 100;

export default async function witness({ params, attempt, stdout }) {
  const { queue, name, ms, failures } = params;
  const run = { queue, name, attempt, pid: process.pid, node: process.ppid, id: Math.random() };
  const note = (event) => {
    const entry = JSON.stringify({ event, at: Date.now(), ...run });
    appendFileSync(process.env.JOURNAL, `${entry}\n`);
  };

  note('start');
  // A killed process notes no end, so these tell how long it lived.
  for (let left = ms; left > 0; left -= SIGN_OF_LIFE_MS) {
    await sleep(Math.min(left, SIGN_OF_LIFE_MS));
    note('alive');
  }
  stdout(`${name} ${attempt}`);
  note('end');
  return { status: attempt <= failures ? 2 : 1 };
}
