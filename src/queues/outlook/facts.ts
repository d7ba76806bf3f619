import type { ObjectId } from 'mongodb';
import { MINUTE } from '../../common/time.js';
import { isPerl } from '../../config/plugins.js';
import type { Context } from '../../database/context.js';
import { BY_QUEUE, BY_RUN_AT, hint } from '../../database/layout.js';
import { reportNodes, type NodeReport } from '../../nodes/state.js';
import { IN_HAND, STATUS } from '../../tasks/status.js';
import { taskCollection } from '../../tasks/task.js';
import { activityCollection, type Activity } from '../activity.js';
import { findPlugin, type Queue } from '../queue.js';
import { summarizeQueues, type QueueSummary } from '../summary.js';

const RECENT_MS = 10 * MINUTE;
const LONGEST_SHOWN = 3;
/** How many of all the waiting tasks are read to find each queue's first. */
const WAITING_READ = 200;

/** All that a queue's forecast and its reason for waiting are worked out from. */
export interface Facts {
  queue: Queue;
  summary: QueueSummary;
  now: Date;
  /** Empty if no queue has work. */
  nodes: NodeReport[];
  /** Whether the config leaves its plugin to Perl. */
  isPerlPlugin: boolean;
  /** Its latest roll-ups by the minute, newest first. */
  minutes: Activity[];
  /** Its roll-up for all time. */
  total?: Activity | undefined;
  /** The tasks that have run for longest, and when the latest of all that run was started. */
  inHand?: { longest: { id: ObjectId; started: unknown }[]; latest: unknown } | undefined;
  nextDue?: Date | undefined;
}

async function byQueue<Group extends { _id: unknown }>(
  context: Context,
  queues: ObjectId[],
  index: object,
  pipeline: object[],
): Promise<Map<string, Group>> {
  if (queues.length === 0) return new Map();
  const cursor = taskCollection(context).aggregate<Group>(pipeline, hint(context.db, index));
  return new Map((await cursor.toArray()).map((group) => [String(group._id), group]));
}

function findInHand(context: Context, queues: ObjectId[]): Promise<Map<string, Facts['inHand']>> {
  const output = { id: '$_id', started: '$started' };
  const longest = { $topN: { n: LONGEST_SHOWN, sortBy: { started: 1 }, output } };
  return byQueue<NonNullable<Facts['inHand']> & { _id: ObjectId }>(context, queues, BY_QUEUE, [
    { $match: { queue: { $in: queues }, status: { $in: IN_HAND } } },
    { $project: { queue: 1, started: { $ifNull: ['$started', '$mtime'] } } },
    { $group: { _id: '$queue', longest, latest: { $max: '$started' } } },
  ]);
}

function findNextDue(context: Context, queues: ObjectId[]): Promise<Map<string, { at: Date }>> {
  return byQueue<{ _id: ObjectId; at: Date }>(context, queues, BY_RUN_AT, [
    { $match: { status: STATUS.waiting, run_at: { $gte: new Date(0) } } },
    { $sort: { run_at: 1 } },
    { $limit: WAITING_READ },
    { $group: { _id: '$queue', at: { $min: '$run_at' } } },
  ]);
}

async function findActivity(context: Context, queues: ObjectId[], now: Date): Promise<Activity[]> {
  if (queues.length === 0) return [];
  const queue = { $in: queues };
  const since = new Date(now.getTime() - RECENT_MS);
  const found = await activityCollection(context)
    .find({
      $or: [
        { queue, span: 'minute', at: { $gt: since } },
        { queue, span: 'total' },
      ],
    })
    .toArray();
  return found.sort((a, b) => b.at.getTime() - a.at.getTime());
}

/** A fixed number of queries, whatever the number of queues and tasks. */
export async function gatherFacts(context: Context, queues: Queue[]): Promise<Facts[]> {
  const summaries = await summarizeQueues(context, queues);
  const where = (test: (summary: QueueSummary) => boolean): ObjectId[] =>
    queues.filter((_, index) => test(summaries[index] as QueueSummary)).map(({ _id }) => _id);
  const withWork = where(({ queued, running }) => queued + running > 0);
  const busy = where(({ running }) => running > 0);
  const notDue = where(({ queued, waiting }) => waiting > 0 && waiting === queued);

  const now = context.clock.now();
  const [nodes, activity, inHand, nextDue] = await Promise.all([
    withWork.length > 0 ? reportNodes(context) : [],
    findActivity(context, withWork, now),
    findInHand(context, busy),
    findNextDue(context, notDue),
  ]);

  return queues.map((queue, index) => {
    const id = String(queue._id);
    const own = activity.filter(({ _id }) => _id.startsWith(id));

    return {
      queue,
      summary: summaries[index] as QueueSummary,
      now,
      nodes,
      isPerlPlugin: isPerl(findPlugin(context, queue.plugin)),
      minutes: own.filter(({ span }) => span === 'minute'),
      total: own.find(({ span }) => span === 'total'),
      inHand: inHand.get(id),
      nextDue: nextDue.get(id)?.at,
    };
  });
}
