import type { ObjectId } from 'mongodb';
import type { Context } from '../database/context.js';
import { hasEnded, statusWord } from '../tasks/status.js';
import { taskCollection } from '../tasks/task.js';
import { settle } from './rules/runs.js';
import type { Ending, Lock, Outcome } from './schedule.js';
import { reviseAll, scheduleCollection } from './store.js';

/**
 * Unlocks the schedules whose runs have ended, among `ids` or else among all. Answers false if
 * another process changed one meanwhile, which may still be locked.
 */
export async function settleRuns(context: Context, ids?: number[]): Promise<boolean> {
  const schedules = scheduleCollection(context);
  const tasks = (await schedules.distinct('state.lock.task', {
    _id: ids && { $in: ids },
    'state.lock.task': { $exists: true },
    'state.lock.inserted': true,
  })) as ObjectId[];
  const endings = await readEndings(context, tasks);
  if (endings.size === 0) return true;

  const ended = [...endings.values()].map(({ task }) => task);
  const locked = await schedules.find({ 'state.lock.task': { $in: ended } }).toArray();
  return reviseAll(context, locked, (schedule, now) => {
    const { task } = schedule.state.lock as Lock;
    return settle(schedule, endings.get(String(task)) as Ending, now);
  });
}

/** How those of the runs ended that have, by their ids. */
export async function readEndings(context: Context, ids: ObjectId[]): Promise<Map<string, Ending>> {
  if (ids.length === 0) return new Map();
  const found = await taskCollection(context)
    .find({ _id: { $in: ids } }, { projection: { status: 1, mtime: 1 } })
    .toArray();
  const tasks = new Map(found.map((task) => [String(task._id), task]));

  const endings = new Map<string, Ending>();
  for (const id of ids) {
    const task = tasks.get(String(id));
    if (task && !hasEnded(task.status)) continue;
    endings.set(String(id), {
      task: id,
      // Deleting a run is as good as cancelling it.
      outcome: task ? (statusWord(task.status) as Outcome) : 'cancelled',
      ended: task?.mtime instanceof Date ? task.mtime : context.clock.now(),
    });
  }
  return endings;
}
