import type { ObjectId } from 'mongodb';
import { ageMs } from '../common/time.js';
import type { Context } from '../database/context.js';
import { BY_QUEUE, hint } from '../database/layout.js';
import { gatherFacts, type Facts } from '../queues/outlook/facts.js';
import type { Reason } from '../queues/outlook/reason.js';
import { nodesFull, noNode } from '../queues/outlook/why-nodes.js';
import { whyQueueWaits } from '../queues/outlook/why.js';
import { allQueues, type Queue } from '../queues/queue.js';
import { STATUS } from '../tasks/status.js';
import { taskCollection } from '../tasks/task.js';

export interface WatchedQueue extends Facts {
  why: Reason | null;
  /** An operator has stopped it on purpose. */
  isHeld: boolean;
  /** How long its oldest ready task has waited while free to start. Absent if it has none. */
  waitMs?: number | undefined;
  /** How long since one of its tasks started or ended. */
  stillMs: number;
}

/** When the first or last of a queue's tasks with one of `statuses` took it. One index look-up. */
async function changeTime(
  context: Context,
  queue: ObjectId,
  statuses: number[],
  order: 1 | -1,
): Promise<Date | undefined> {
  const task = await taskCollection(context).findOne(
    { queue, status: { $in: statuses } },
    { sort: { _id: order }, projection: { mtime: 1 }, ...hint(context.db, BY_QUEUE) },
  );
  return task?.mtime instanceof Date ? task.mtime : task?._id.getTimestamp?.();
}

/** Perl nodes leave no roll-ups, so their work shows only in the tasks. */
async function lastEndsByPerl(context: Context, { queue, nodes }: Facts): Promise<unknown[]> {
  if (!nodes.some(({ isPerl }) => isPerl)) return [];
  const ended = [STATUS.succeeded, STATUS.failed];
  return Promise.all([
    changeTime(context, queue._id, ended, -1),
    changeTime(context, queue._id, ended, 1),
  ]);
}

function sinceLatest(times: unknown[], now: Date): number {
  return Math.min(...times.filter((time) => time instanceof Date).map((time) => ageMs(time, now)));
}

function isHeldByOperator(facts: Facts): boolean {
  const { paused, threads, balanced } = facts.summary;
  if (paused || (threads === 0 && !balanced)) return true;
  const unserved = noNode(facts);
  return unserved ? unserved.code === 'draining' : nodesFull(facts)?.blocks === true;
}

async function watch(context: Context, facts: Facts): Promise<WatchedQueue> {
  const { queue, summary, total, inHand, now } = facts;
  const why = whyQueueWaits(facts);
  const isHeld = isHeldByOperator(facts);
  // A share of 0 excuses waiting but not failing: it is also what an emptied queue gets.
  const hasReady = !isHeld && summary.threads !== 0 && summary.queued > summary.waiting;
  const [readyAt, perlEnds] = await Promise.all([
    hasReady ? changeTime(context, queue._id, [STATUS.queued], 1) : undefined,
    hasReady ? lastEndsByPerl(context, facts) : [],
  ]);
  return {
    ...facts,
    why,
    isHeld,
    waitMs: readyAt && sinceLatest([readyAt, queue.resumed_at], now),
    stillMs: sinceLatest([total?.last_end, inHand?.latest, ...perlEnds], now),
  };
}

/** What the checks need to know of the queues given, or of all. It never counts stored tasks. */
export async function watchQueues(context: Context, only?: Queue[]): Promise<WatchedQueue[]> {
  const all = await gatherFacts(context, only ?? (await allQueues(context)));
  return Promise.all(all.map((facts) => watch(context, facts)));
}
