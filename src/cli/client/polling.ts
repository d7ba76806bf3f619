import { setTimeout as sleep } from 'node:timers/promises';
import { Unavailable } from '../../common/errors.js';
import { printable } from '../terminal.js';

const QUICKEST_MS = 100;
const SLOWEST_MS = 1000;

/** Repeats `step` until it answers true. Once the server has answered, an outage is waited out. */
export async function pollUntil(step: () => Promise<boolean>): Promise<void> {
  let isFailing = false;
  for (let round = 0; ; round += 1) {
    try {
      if (await step()) return;
      isFailing = false;
    } catch (error) {
      if (round === 0 || !(error instanceof Unavailable)) throw error;
      if (!isFailing) console.error(`\nStill trying: ${printable(error.message)}`);
      isFailing = true;
    }
    await sleep(Math.min(SLOWEST_MS, QUICKEST_MS * (round + 1)));
  }
}
