import type { Filter, ObjectId, Sort } from 'mongodb';
import type { Context } from '../database/context.js';
import { BY_PRIORITY, BY_QUEUE, hint } from '../database/layout.js';
import type { Queue } from '../queues/queue.js';
import { startingFrom, STATUS } from './status.js';
import { taskCollection, type Task } from './task.js';

export type ClaimedTask = Pick<
  Task,
  '_id' | 'queue' | 'params' | 'attempt' | 'max_attempts' | 'schedule' | 'cancel_requested'
> & { claim: string; started: Date };

type Ready = Pick<Task, '_id' | 'priority'>;

function readIndex(
  context: Context,
  index: typeof BY_QUEUE | typeof BY_PRIORITY,
  filter: Filter<Task>,
  sort: Sort,
  limit: number,
): Promise<Ready[]> {
  const projection = 'priority' in index ? { _id: 1, priority: 1 } : { _id: 1 };
  // One more than the limit, or the server leaves the cursor open for another round trip.
  const options = { projection, sort, limit, batchSize: limit + 1, ...hint(context.db, index) };
  return taskCollection(context).find<Ready>(filter, options).toArray();
}

async function urgentFirst(context: Context, queue: Queue, limit: number): Promise<Ready[]> {
  const filter = { queue: queue._id, status: STATUS.queued, priority: { $gt: 0 } };
  const urgent = await readIndex(context, BY_PRIORITY, filter, { priority: -1, _id: 1 }, limit);
  const priority = urgent.at(-1)?.priority;
  if (queue.sort !== 'lifo' || priority === undefined) return urgent;

  // The index runs oldest first, so the priority that the limit cut short is read from its end.
  const whole = urgent.filter((task) => task.priority !== priority).reverse();
  const last = { ...filter, priority };
  const rest = await readIndex(context, BY_PRIORITY, last, { _id: -1 }, limit - whole.length);
  return [...whole.sort((a, b) => Number(b.priority) - Number(a.priority)), ...rest];
}

/**
 * The ids of up to `limit` queued tasks, in the order in which they should start. In a queue
 * without priorities, they may be those that come `after` one.
 */
export async function findReady(
  context: Context,
  queue: Queue,
  limit: number,
  after?: ObjectId,
): Promise<ObjectId[]> {
  const urgent = queue.has_priorities ? await urgentFirst(context, queue, limit) : [];
  const isLifo = queue.sort === 'lifo';
  const rest = after && { _id: isLifo ? { $lt: after } : { $gt: after } };
  const filter = { queue: queue._id, status: STATUS.queued, ...rest };
  const sort = { _id: isLifo ? -1 : 1 } as const;
  const others =
    urgent.length < limit ? await readIndex(context, BY_QUEUE, filter, sort, limit) : [];
  const ids = new Map([...urgent, ...others].map(({ _id }) => [String(_id), _id]));
  return [...ids.values()].slice(0, limit);
}

export interface Claim {
  token: string;
  node: string;
  /** Disbatch's task runner expects `claimed`, and moves the task on itself. */
  status: typeof STATUS.running | typeof STATUS.claimed;
  maxAttempts: number;
}

const CLAIMED_FIELDS = {
  queue: 1,
  params: 1,
  attempt: 1,
  max_attempts: 1,
  schedule: 1,
  cancel_requested: 1,
};

/** Another program's params may hold a pattern or bytes that JavaScript refuses. */
const LENIENT = { bsonRegExp: true, enableUtf8Validation: false };

/** Takes those of `ids` that are still queued, in one write, and answers them. */
export async function claimTasks(
  context: Context,
  ids: ObjectId[],
  { token: claim, node, status, maxAttempts }: Claim,
): Promise<ClaimedTask[]> {
  const tasks = taskCollection(context);
  const started = context.clock.now();
  const max_attempts = maxAttempts > 1 ? maxAttempts : undefined;
  const byId = { hint: { _id: 1 } };
  const { modifiedCount } = await tasks.updateMany(
    { _id: { $in: ids }, ...startingFrom('claim') },
    { $set: { status, node, claim, started, mtime: started, max_attempts } },
    byId,
  );
  if (modifiedCount === 0) return [];

  const options = { ...byId, ...LENIENT, projection: CLAIMED_FIELDS, batchSize: ids.length + 1 };
  const won = await tasks.find({ _id: { $in: ids }, claim }, options).toArray();
  return won.map((task) => ({ ...task, claim, started }));
}
