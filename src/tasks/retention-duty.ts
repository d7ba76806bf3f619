import { Duty } from '../common/duty.js';
import type { Context } from '../database/context.js';
import { passTurn, takeTurn } from '../database/turns.js';
import { allQueues, type Queue } from '../queues/queue.js';
import { rulesOf } from '../queues/settings.js';
import { actOnTasks } from './actions.js';
import { firstIdAt } from './ids.js';
import { hasEnded } from './status.js';
import { taskCollection } from './task.js';

const TURN = 'retention';
const LOOK_EVERY_MS = 10_000;
const MAX_PER_TURN = 5000;

/** Deletes some of the queue's tasks that ended over `retentionMs` ago, and answers how many. */
async function deleteExpired(context: Context, queue: Queue, retentionMs: number): Promise<number> {
  const cutoff = new Date(context.clock.now().getTime() - retentionMs);
  const statuses = await taskCollection(context).distinct('status', { queue: queue._id });
  const filter = {
    queue: queue._id,
    status: { $in: statuses.filter(hasEnded) },
    // A task is older than its end. Other programs' ids know only the second.
    _id: { $lt: firstIdAt(new Date(cutoff.getTime() + 2000)) },
    mtime: { $lt: cutoff },
    // A schedule's runs follow the schedule's retention.
    schedule: { $exists: false },
  };
  const { changed } = await actOnTasks(context, { action: 'delete', filter, limit: MAX_PER_TURN });
  return changed;
}

export function startRetention(context: Context): Duty {
  return new Duty('deleting expired tasks', context.log, async () => {
    if (context.db.queueIndexBuild) return LOOK_EVERY_MS;
    const queues = (await allQueues(context)).flatMap((queue) => {
      const { retentionMs } = rulesOf(queue);
      return retentionMs === undefined ? [] : [{ queue, retentionMs }];
    });
    if (queues.length === 0 || !(await takeTurn(context, TURN, 60_000))) return LOOK_EVERY_MS;

    let hasMore = false;
    for (const { queue, retentionMs } of queues) {
      if ((await deleteExpired(context, queue, retentionMs)) === MAX_PER_TURN) hasMore = true;
    }
    await passTurn(context, TURN, 0);
    return hasMore ? 0 : LOOK_EVERY_MS;
  });
}
