import { setTimeout as sleep } from 'node:timers/promises';
import type { ObjectId } from 'mongodb';
import { sum } from '../common/collections.js';
import type { Context } from '../database/context.js';
import { UNJOURNALED } from '../database/database.js';
import { taskCollection } from '../tasks/task.js';
import { countCollection, counterOf, COUNTERS, noCounts, startCounts } from './counts.js';
import type { Counts, StoredCounts } from './counts.js';
import { recountCauses } from './recount-causes.js';

/** How long a counter's increment may trail the write that it counts. */
const TRAIL_MS = 300;

/** Counts a queue's tasks from the index alone. */
export async function countTasks(context: Context, queue: ObjectId): Promise<Counts> {
  const tasks = taskCollection(context);
  const counts = noCounts();
  for (const status of await tasks.distinct('status', { queue })) {
    const counter = counterOf(status);
    // countDocuments is an aggregation, and several times slower than the count command.
    const command = { count: 'tasks', query: { queue, status } };
    if (counter) counts[counter] += (await context.db.mongo.command(command)).n as number;
  }
  return counts;
}

/**
 * What to add to counters that read `before` and `after` the count. While tasks move, the count
 * is a blur, so only a difference beyond all that moved meanwhile is certain.
 */
export function correction(before: StoredCounts, counted: Counts, after: StoredCounts): Counts {
  const moved = sum(COUNTERS.map((counter) => Math.abs(after[counter] - before[counter])));
  const blur = before.version === after.version ? 0 : moved + (after.version - before.version);
  const result = noCounts();
  for (const counter of COUNTERS) {
    const difference = counted[counter] - before[counter];
    result[counter] = Math.sign(difference) * Math.max(0, Math.abs(difference) - blur) || 0;
  }
  return result;
}

async function mend(context: Context, before: StoredCounts, counted: Counts): Promise<void> {
  await sleep(TRAIL_MS);
  const counters = countCollection(context);
  const { _id } = before;
  const after = await counters.findOne({ _id });
  if (!after) return;
  const $inc = { ...correction(before, counted, after), version: 1 };
  // The version keeps two processes from making the same correction twice.
  await counters.updateOne({ _id, version: after.version }, { $inc }, UNJOURNALED);
}

/**
 * Mends a queue's counters. `isExact` says that they needed nothing: after a correction, a late
 * increment may still spoil them. `busyMs` is how long the count took.
 */
export async function recountQueue(
  context: Context,
  queue: ObjectId,
): Promise<{ isExact: boolean; busyMs: number }> {
  const before = await countCollection(context).findOne({ _id: queue });
  const start = performance.now();
  const counted = await countTasks(context, queue);
  const busyMs = performance.now() - start;

  const agrees = COUNTERS.every((counter) => counted[counter] === before?.[counter]);
  if (!before) await startCounts(context, queue, counted);
  else if (!agrees) await mend(context, before, counted);
  const isExact = agrees && (await recountCauses(context, queue, counted.failed));
  return { isExact, busyMs };
}
