import type { Context } from '../database/context.js';
import { countMoves, type Move, type Pace } from '../queues/counts.js';
import { STATUS } from './status.js';

/** Follows every change of status but a claim: wakes whoever has new work, and counts it. */
export function announce(context: Context, moves: Move[], pace?: Pace): Promise<void> {
  for (const { queue, to, count } of moves) {
    if (count === 0) continue;
    if (to === STATUS.queued) context.signals.send('tasks', String(queue));
    if (to === STATUS.waiting) context.signals.send('waiting');
  }
  return countMoves(context, moves, pace);
}
