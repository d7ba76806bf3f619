import { ObjectId } from 'mongodb';
import { Duty } from '../common/duty.js';
import type { Context } from '../database/context.js';
import { UNJOURNALED } from '../database/database.js';
import { takeTurn } from '../database/turns.js';
import { activityCollection, activityWrites } from './activity.js';
import { listQueues } from './summary.js';

const SAMPLE_EVERY_MS = 20_000;

/** Notes each queue's backlog in its roll-ups. A span without a sample had none. */
export function startSamplingBacklog(context: Context): Duty {
  let hadBacklog = new Set<string>();
  return new Duty('sampling the backlog', context.log, async () => {
    if (!(await takeTurn(context, 'backlog', SAMPLE_EVERY_MS - 1000))) return SAMPLE_EVERY_MS;
    const queues = await listQueues(context);
    const now = context.clock.now();
    const writes = queues
      .filter(({ id, queued }) => queued > 0 || hadBacklog.has(id))
      .flatMap(({ id, queued }) =>
        activityWrites(new ObjectId(id), now, { $set: { backlog: queued } }),
      );
    if (writes.length > 0) await activityCollection(context).bulkWrite(writes, UNJOURNALED);
    hadBacklog = new Set(queues.filter(({ queued }) => queued > 0).map(({ id }) => id));
    return SAMPLE_EVERY_MS;
  });
}
