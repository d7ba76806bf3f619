import type { Schedule } from '../schedule.js';
import { advanceCursors, carryCursors } from './cursors.js';
import { isExhausted, isIdle, isWithdrawn } from './settings.js';

/** Brings a schedule's state into line with whatever has just changed in it. */
export function reconcile(before: Schedule, after: Schedule, now: Date): Schedule {
  const state = { ...after.state, cursors: carryCursors(before, after, now) };
  if (isExhausted(after) || isWithdrawn(after)) delete state.retry;
  if (isWithdrawn(after)) state.requests = [];

  // Times that passed while it could not run are dropped, and not caught up.
  if (isIdle(before) && !isIdle(after)) state.cursors = advanceCursors({ ...after, state }, now);
  return { ...after, state };
}
