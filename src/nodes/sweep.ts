import type { Context } from '../database/context.js';
import { recordActivity } from '../queues/activity.js';
import { allQueues, queueCollection, type Queue } from '../queues/queue.js';
import { rulesOf } from '../queues/settings.js';
import type { ClaimedTask } from '../tasks/claim.js';
import { finishTasks } from '../tasks/finish.js';
import { spillOutput } from '../tasks/output/spill.js';
import { rerunOf, type Result } from '../tasks/result.js';
import { IN_HAND, STATUS } from '../tasks/status.js';
import { taskCollection } from '../tasks/task.js';
import { leaseCollection, leaseOfClaim, NOT_LOST } from './leases.js';
import { allNodes, nodeCollection } from './node.js';
import type { Slots } from './slots.js';

async function claimedTasks(context: Context): Promise<ClaimedTask[]> {
  const tasks = taskCollection(context);
  const filter = {
    // Not the ids in `queues`: a deleted queue's tasks may still be running.
    queue: { $in: await tasks.distinct('queue') },
    status: { $in: IN_HAND },
    claim: { $exists: true },
  };
  const projection = { queue: 1, claim: 1, attempt: 1, max_attempts: 1, schedule: 1 };
  return tasks.find<ClaimedTask>(filter, { projection }).toArray();
}

/** Ends the tasks' attempts as orphaned, and queues again those that have attempts left. */
async function orphan(context: Context, tasks: ClaimedTask[], queues: Queue[]): Promise<void> {
  const rules = new Map(queues.map((queue) => [String(queue._id), rulesOf(queue)]));
  const mtime = context.clock.now();
  const fields = { status: STATUS.orphaned, mtime, error: 'its node stopped answering' };
  const results = tasks.map((task): Result => ({
    task,
    fields,
    next: rerunOf(task, rules.get(String(task.queue)), mtime),
  }));
  const requeued = results.filter(({ next }) => next).map(({ task }) => task._id);
  if (requeued.length > 0) await spillOutput(context, requeued);
  for (const { task } of await finishTasks(context, results)) {
    recordActivity(context, task.queue, { orphaned: 1 });
  }
}

/** The `$unset` that frees the threads of leases that have ended, if any hold some. */
function deadSlots(slots: Slots | undefined, live: Set<string>): Record<string, true> | undefined {
  const dead = Object.keys(slots ?? {}).filter((lease) => !live.has(lease));
  if (dead.length === 0) return undefined;
  return Object.fromEntries(dead.map((lease) => [`slots.${lease}`, true]));
}

/** Frees the tasks and threads of every process that has no lease. Safe for many to do at once. */
export async function sweep(context: Context): Promise<void> {
  const [queues, nodes] = await Promise.all([allQueues(context), allNodes(context)]);
  const claimed = await claimedTasks(context);
  // Read last: a lease is written before its first claim, so one that is missing now has ended.
  const live = new Set(await leaseCollection(context).distinct('_id', NOT_LOST));

  const abandoned = claimed.filter(({ claim }) => !live.has(leaseOfClaim(claim)));
  await orphan(context, abandoned, queues);
  for (const queue of queues) {
    const $unset = deadSlots(queue.slots, live);
    if (!$unset) continue;
    await queueCollection(context).updateOne({ _id: queue._id }, { $unset });
    context.signals.send('slots', String(queue._id));
  }
  for (const node of nodes) {
    const $unset = deadSlots(node.slots, live);
    if (!$unset) continue;
    await nodeCollection(context).updateOne({ _id: node._id }, { $unset });
    context.signals.send('nodes');
  }
}
