import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { ObjectId } from 'mongodb';
import { perConnection, type Context } from '../database/context.js';
import { BY_QUEUE, hint } from '../database/layout.js';
import { batchRange } from './ids.js';
import { stateOf, STATES, type State } from './status.js';
import { taskCollection } from './task.js';

/** A count slower than this is reused, so that a huge batch takes a tenth of one core at most. */
const QUICK_MS = 500;
const REST_FACTOR = 9;

export type BatchCounts = Record<State, number>;

interface Tally {
  latest?: { counts: BatchCounts; counted_at: Date };
  pending?: Promise<void> | undefined;
  restUntil: number;
}

const tallies = perConnection(() => new LRUCache<string, Tally>({ max: 200 }));

async function count(context: Context, queue: ObjectId, batch: ObjectId): Promise<BatchCounts> {
  const { db, config } = context;
  const counts = Object.fromEntries(STATES.map((state) => [state, 0])) as BatchCounts;
  for (const status of await taskCollection(context).distinct('status', { queue })) {
    const state = stateOf(status);
    if (state === 'unknown') continue;
    // The count command takes a fraction of the time of an aggregation.
    const { n } = await db.mongo.command({
      count: 'tasks',
      query: { queue, status, _id: batchRange(batch) },
      maxTimeMS: config.query_timeout,
      ...hint(db, BY_QUEUE),
    });
    counts[state] += n as number;
  }
  return counts;
}

/** A batch's tasks by status. With `waitMs`, it gives what is known by then, perhaps nothing. */
export async function countBatch(
  context: Context,
  { queue, batch }: { queue: ObjectId; batch: ObjectId },
  waitMs?: number,
): Promise<Tally['latest']> {
  const tally = tallies(context).get(String(batch)) ?? { restUntil: 0 };
  tallies(context).set(String(batch), tally);
  const recount = async (): Promise<void> => {
    const start = performance.now();
    const counted_at = context.clock.now();
    try {
      tally.latest = { counts: await count(context, queue, batch), counted_at };
      const tookMs = performance.now() - start;
      tally.restUntil = tookMs > QUICK_MS ? performance.now() + REST_FACTOR * tookMs : 0;
    } finally {
      tally.pending = undefined;
    }
  };
  if (performance.now() >= tally.restUntil) tally.pending ??= recount();
  const patience = waitMs === undefined ? [] : [sleep(waitMs, undefined, { ref: false })];
  await Promise.race([tally.pending, ...patience]);
  return tally.latest;
}

/** The queue of a batch that has no record, going by its first task. */
export async function queueOfBatch(
  context: Context,
  batch: ObjectId,
): Promise<ObjectId | undefined> {
  const filter = { _id: batchRange(batch) };
  const task = await taskCollection(context).findOne(filter, {
    projection: { queue: 1, batch: 1 },
  });
  return batch.equals(task?.batch) ? task?.queue : undefined;
}
