import type { ObjectId } from 'mongodb';
import { NotFound } from '../common/errors.js';
import type { Context } from '../database/context.js';
import { taskCollection } from '../tasks/task.js';
import { requestRun, ScheduleConflict } from './rules/changes.js';
import { changeSchedule, scheduleCollection } from './store.js';

/**
 * Asks a schedule to repeat some of its runs, each as a new run that waits for the lock. Answers
 * how many it took on, or undefined if the schedule was deleted and they are ordinary tasks now.
 */
export async function retryRuns(
  context: Context,
  id: number,
  runs: ObjectId[],
): Promise<number | undefined> {
  const exists = await scheduleCollection(context).countDocuments({ _id: { $eq: id ?? null } });
  if (!exists) return undefined;

  const tasks = taskCollection(context);
  const unretried = { _id: { $in: runs }, 'schedule.retried': { $ne: true } };
  let requested = 0;
  for await (const { _id, params } of tasks.find(unretried, { projection: { params: 1 } })) {
    try {
      const { before, after } = await changeSchedule(context, id, (schedule, now) =>
        requestRun(schedule, now, { retry_of: _id, params }),
      );
      if (after !== before) requested += 1;
    } catch (error) {
      if (error instanceof ScheduleConflict || error instanceof NotFound) break;
      throw error;
    }
    // The old run stays failed, and a later "retry all that failed" must pass over it.
    await tasks.updateOne({ _id }, { $set: { 'schedule.retried': true } });
  }
  return requested;
}
