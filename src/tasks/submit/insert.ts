import { MongoBulkWriteError } from 'mongodb';
import { Batcher } from '../../common/batcher.js';
import { groupBy } from '../../common/collections.js';
import { perConnection, type Context } from '../../database/context.js';
import { isDuplicate } from '../../database/outage.js';
import { recordActivity } from '../../queues/activity.js';
import { announce } from '../announce.js';
import { dottedParams } from '../params.js';
import { STATUS } from '../status.js';
import { taskCollection, type Task } from '../task.js';

export type NewTask = Pick<
  Task,
  '_id' | 'queue' | 'params' | 'batch' | 'priority' | 'run_at' | 'unique_key' | 'schedule'
>;

function toDocument({ _id, queue, params, run_at, ...others }: NewTask, now: Date): Task {
  const isWaiting = run_at !== undefined && run_at > now;
  return {
    _id,
    queue,
    status: isWaiting ? STATUS.waiting : STATUS.queued,
    node: null,
    params,
    ctime: now,
    mtime: now,
    stdout: null,
    stderr: null,
    run_at,
    dotted_params: dottedParams(params),
    ...others,
  };
}

/** Waits for an unordered insert, and answers the positions of documents whose id was taken. */
export async function duplicatesOf(insert: Promise<unknown>): Promise<Set<number>> {
  try {
    await insert;
    return new Set();
  } catch (error) {
    if (!(error instanceof MongoBulkWriteError && isDuplicate(error))) throw error;
    return new Set([error.writeErrors].flat().map(({ index }) => index));
  }
}

async function write(context: Context, tasks: NewTask[]): Promise<Set<NewTask>> {
  const now = context.clock.now();
  const documents = tasks.map((task) => toDocument(task, now));
  const insert = taskCollection(context).insertMany(documents, { ordered: false });
  const taken = await duplicatesOf(insert);

  const inserted = documents.filter((_, index) => !taken.has(index));
  const groups = groupBy(inserted, ({ queue, status }) => `${queue.toHexString()}:${status}`);
  const moves = groups.map(([first, ...others]) => ({
    queue: first.queue,
    to: first.status,
    count: others.length + 1,
  }));
  for (const { queue, count } of moves) recordActivity(context, queue, { submitted: count });
  await announce(context, moves);
  return new Set(tasks.filter((_, index) => taken.has(index)));
}

/** Concurrent submissions of fewer tasks than this share one insert. */
const FEW = 100;

const writer = perConnection(
  (context) =>
    new Batcher<NewTask[], Set<NewTask>>((lists) => write(context, lists.flat()), {
      maxWeight: 1000,
      weightOf: (tasks) => tasks.length,
    }),
);

/**
 * Stores tasks whose params have passed `checkValues`, and answers those that were there already.
 * The caller chooses the ids, so repeating a call never makes a second task.
 */
export async function insertTasks(context: Context, tasks: NewTask[]): Promise<NewTask[]> {
  if (tasks.length === 0) return [];
  const existing = await (tasks.length < FEW ? writer(context).add(tasks) : write(context, tasks));
  return tasks.filter((task) => existing.has(task));
}
