import type { ObjectId } from 'mongodb';
import type { Context } from '../database/context.js';
import { outlastOutage } from '../database/outage.js';
import type { Move, Pace } from '../queues/counts.js';
import { announce } from './announce.js';
import { causeOf } from './cause.js';
import { finishWrites } from './finish-writes.js';
import { deleteOutput } from './output/files.js';
import { requeuedStatus } from './requeue.js';
import { CANCELLED, type HeldTask, type Result } from './result.js';
import { allows, IN_HAND, STATUS, statusWord } from './status.js';
import { taskCollection, type Attempt, type Task } from './task.js';

function moveOf({ task, fields, next, from }: Result): Move {
  const requeued = next === 'release' ? STATUS.queued : next && requeuedStatus(next);
  const to = requeued ?? fields.status;
  return {
    queue: task.queue,
    // The counters never saw what a Perl runner stored.
    from: from === STATUS.orphaned ? from : STATUS.running,
    to,
    count: 1,
    cause: statusWord(to) === 'failed' ? causeOf(fields.error ?? '') : undefined,
  };
}

function isStored({ task, fields }: Result, stored: Task): boolean {
  const isThisAttempt = ({ claim = task.claim, status, mtime }: Attempt): boolean =>
    claim === task.claim && status === fields.status && +mtime === +fields.mtime;
  return (
    isThisAttempt(stored) || (Array.isArray(stored.attempts) && stored.attempts.some(isThisAttempt))
  );
}

/** The form in which a result that missed can still be stored, if there is one. */
function amend(result: Result, stored: Task): Result | undefined {
  const { task, fields, next } = result;
  if (stored.claim !== task.claim) return undefined;
  const from = stored.status;
  if (next && stored.cancel_requested) {
    return { task, fields: { ...fields, ...CANCELLED }, from };
  }
  const isNews = next === 'release' || fields.status !== STATUS.orphaned;
  return allows('finishLate', from) && isNews ? { ...result, from } : undefined;
}

/** After a short count or a lost reply, reads the tasks back to learn which results were stored. */
async function sortOut(context: Context, results: Result[]): Promise<Result[]> {
  const attempts = { claim: 1, status: 1, mtime: 1 };
  const projection = { ...attempts, cancel_requested: 1, attempts };
  const filter = { _id: { $in: results.map(({ task }) => task._id) } };
  const found = await taskCollection(context).find(filter, { projection }).toArray();
  const byId = new Map(found.map((task) => [String(task._id), task]));

  const recorded: Result[] = [];
  const amended: Result[] = [];
  const deleted: ObjectId[] = [];
  for (const result of results) {
    const stored = byId.get(String(result.task._id));
    if (!stored) {
      deleted.push(result.task._id);
    } else if (isStored(result, stored)) {
      recorded.push(result);
    } else {
      const other = result.from === stored.status ? undefined : amend(result, stored);
      if (other) amended.push(other);
    }
  }
  if (deleted.length > 0) await deleteOutput(context, deleted);
  return [...recorded, ...(await store(context, amended))];
}

async function store(context: Context, results: Result[]): Promise<Result[]> {
  if (results.length === 0) return [];
  const writes = finishWrites(results);
  const { matchedCount } = await taskCollection(context).bulkWrite(writes, { ordered: false });
  return matchedCount === results.length ? results : sortOut(context, results);
}

/**
 * Stores how attempts ended, waiting out any outage. Answers the results that were taken: one is
 * dropped if its task has meanwhile been deleted or given to another attempt.
 */
export async function finishTasks(
  context: Context,
  results: Result[],
  pace?: Pace,
): Promise<Result[]> {
  const recorded = await outlastOutage(() => store(context, results));
  await announce(context, recorded.map(moveOf), pace);
  for (const { task } of recorded) {
    if (task.schedule) context.signals.send('schedules', String(task.schedule.id));
  }
  return recorded;
}

/** Gives back the tasks of a claim whose outcome is unknown, and which therefore never started. */
export async function releaseClaim(
  context: Context,
  ids: ObjectId[],
  claim: string,
): Promise<void> {
  const filter = { _id: { $in: ids }, status: { $in: IN_HAND }, claim };
  const projection = { queue: 1, claim: 1, schedule: 1 };
  const held = await taskCollection(context).find<HeldTask>(filter, { projection }).toArray();
  const fields = { status: STATUS.queued, mtime: context.clock.now() };
  await finishTasks(
    context,
    held.map((task) => ({ task, fields, next: 'release' })),
  );
}
