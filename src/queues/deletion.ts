import type { Collection, ObjectId } from 'mongodb';
import { recordChange } from '../audit/record.js';
import { DAY } from '../common/time.js';
import type { Context } from '../database/context.js';
import { PREFIX } from '../database/database.js';
import { actOnTasks } from '../tasks/actions.js';
import { STATUS } from '../tasks/status.js';
import { taskCollection } from '../tasks/task.js';
import { forgetCounts } from './counts.js';
import { getQueue, queueCollection, queueName, type Queue } from './queue.js';
import { settingsOf } from './settings.js';
import { threadsStages } from './threads.js';

const STILL_TO_RUN = { status: { $in: [STATUS.waiting, STATUS.queued] } };

/** The queues that we have deleted lately. Those that Disbatch deleted are left as they are. */
function deletedCollection({ db }: Context): Collection<{ _id: ObjectId; expires: Date }> {
  return db.collection(`${PREFIX}deleted_queues`);
}

async function cancelQueued(context: Context, queue: ObjectId): Promise<void> {
  const filter = { queue, ...STILL_TO_RUN };
  await actOnTasks(context, { action: 'cancel', filter, reason: 'its queue was deleted' });
}

/** Cancels its queued tasks and lets the running ones finish. All of them stay findable. */
export async function deleteQueue(context: Context, reference: string): Promise<Queue> {
  const queue = await getQueue(context, reference);
  const { _id } = queue;
  const expires = new Date(context.clock.now().getTime() + DAY);

  // In this order, a crash half way leaves a paused queue and no stranded task.
  await queueCollection(context).updateOne({ _id }, threadsStages({ paused: true }));
  context.signals.send('queues');
  await cancelQueued(context, _id);
  await deletedCollection(context).updateOne({ _id }, { $set: { expires } }, { upsert: true });
  await queueCollection(context).deleteOne({ _id });
  context.signals.send('queues');
  await cancelQueued(context, _id);
  await forgetCounts(context, _id);

  const before = settingsOf(queue);
  await recordChange(context, { action: 'queue.delete', subject: queueName(queue), before });
  return queue;
}

/** Cancels the tasks that a load under way added to a queue after its deletion. */
export async function cancelStranded(context: Context): Promise<void> {
  const deleted = await deletedCollection(context).distinct('_id');
  if (deleted.length === 0) return;
  const filter = { queue: { $in: deleted }, ...STILL_TO_RUN };
  for (const _id of await taskCollection(context).distinct('queue', filter)) {
    // A deletion that was cut short has left the queue in use.
    if (!(await queueCollection(context).findOne({ _id }))) await cancelQueued(context, _id);
  }
}
