import type { Filter, ObjectId } from 'mongodb';
import type { Context } from '../database/context.js';
import { BY_QUEUE, hint } from '../database/layout.js';
import { IN_HAND, STATUS } from './status.js';
import { taskCollection, type Task } from './task.js';

/** Of running tasks, those that a Perl node holds. */
export const FOREIGN = { claim: { $exists: false } };

/** Until all our indexes are built, naming every queue lets an index by queue spare us a scan. */
export async function inAnyQueue(context: Context): Promise<Filter<Task>> {
  if (context.db.hasTaskIndexes) return {};
  return { queue: { $in: await taskCollection(context).distinct('queue') } };
}

/** How many tasks of each queue are running and match `filter`, by the queue's id. */
export async function countRunning(
  context: Context,
  queues: ObjectId[],
  filter: Filter<Task> = {},
): Promise<Map<string, number>> {
  const groups = await taskCollection(context)
    .aggregate<{ _id: ObjectId; count: number }>(
      [
        { $match: { queue: { $in: queues }, status: { $in: IN_HAND }, ...filter } },
        { $group: { _id: '$queue', count: { $sum: 1 } } },
      ],
      hint(context.db, BY_QUEUE),
    )
    .toArray();
  return new Map(groups.map(({ _id, count }) => [String(_id), count]));
}

/** The ids of those queues that have a task ready to claim. */
export async function queuesWithWork(context: Context, queues: ObjectId[]): Promise<string[]> {
  const filter = { queue: { $in: queues }, status: STATUS.queued };
  return (await taskCollection(context).distinct('queue', filter)).map(String);
}
