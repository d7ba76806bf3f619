import type { Context } from '../database/context.js';
import { recordActivity } from '../queues/activity.js';
import { allQueues, queueCollection } from '../queues/queue.js';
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

/** Frees the tasks and threads of every process that has no lease. Safe for many to do at once. */
export async function sweep(context: Context): Promise<void> {
  const [queues, nodes] = await Promise.all([allQueues(context), allNodes(context)]);
  const tasks = taskCollection(context);
  const filter = {
    // Not the ids of `queues`: a deleted queue's tasks may still be running.
    queue: { $in: await tasks.distinct('queue') },
    status: { $in: IN_HAND },
    claim: { $exists: true },
  };
  const projection = { queue: 1, claim: 1, attempt: 1, max_attempts: 1, schedule: 1 };
  const running = await tasks.find<ClaimedTask>(filter, { projection }).toArray();
  // Read last: a lease is written before its first claim, so one that is missing now has ended.
  const live = new Set(await leaseCollection(context).distinct('_id', NOT_LOST));

  const rules = new Map(queues.map((queue) => [String(queue._id), rulesOf(queue)]));
  const mtime = context.clock.now();
  const fields = { status: STATUS.orphaned, mtime, error: 'its node stopped answering' };
  const results = running
    .filter(({ claim }) => !live.has(leaseOfClaim(claim)))
    .map((task): Result => ({
      task,
      fields,
      next: rerunOf(task, rules.get(String(task.queue)), mtime),
    }));
  const requeued = results.filter(({ next }) => next).map(({ task }) => task._id);
  if (requeued.length > 0) await spillOutput(context, requeued);
  for (const { task } of await finishTasks(context, results)) {
    recordActivity(context, task.queue, { orphaned: 1 });
  }

  const deadSlots = ({ slots }: { slots?: Slots }): Record<string, true> | undefined => {
    const dead = Object.keys(slots ?? {}).filter((lease) => !live.has(lease));
    return dead.length > 0
      ? Object.fromEntries(dead.map((id) => [`slots.${id}`, true]))
      : undefined;
  };
  for (const queue of queues) {
    const $unset = deadSlots(queue);
    if (!$unset) continue;
    await queueCollection(context).updateOne({ _id: queue._id }, { $unset });
    context.signals.send('slots', String(queue._id));
  }
  for (const node of nodes) {
    const $unset = deadSlots(node);
    if (!$unset) continue;
    await nodeCollection(context).updateOne({ _id: node._id }, { $unset });
    context.signals.send('nodes');
  }
}
