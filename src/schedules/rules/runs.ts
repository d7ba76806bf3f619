import { isDeepStrictEqual } from 'node:util';
import type { ObjectId } from 'mongodb';
import { durationMs } from '../../common/duration.js';
import type { Ending, Lock, Run, Schedule, State } from '../schedule.js';
import { advanceCursors, ON_TIME_MS, tracksOf, type Track } from './cursors.js';
import { nextStep } from './due.js';
import { reconcile } from './reconcile.js';
import { settingsOf } from './settings.js';
import { listTimes } from './times.js';

const RECENT_RUNS = 10;
const MAX_MISSED_COUNTED = 100;

/** Takes the step that is due, if one is: the cursor moves and the lock names the run's task. */
export function fire(schedule: Schedule, now: Date, task: ObjectId): Schedule {
  const step = nextStep(schedule, now);
  if (!step || step.at > now) return schedule;

  const { run } = step;
  const state: State = {
    ...schedule.state,
    cursors: advanceCursors(schedule, now, (track) => !run || standsFor(run, track)),
    last_run: now,
  };
  if (!run) return { ...schedule, state };

  const lock: Lock = {
    ...(run.cause === 'trigger' ? withMissedTimes(schedule, run, now) : run),
    task,
    queue: schedule.queue,
    since: now,
    inserted: false,
  };
  const { fixed_next_run, ...otherOverrides } = schedule.runtime;
  return {
    ...schedule,
    runtime: run.cause === 'fixed' ? otherOverrides : schedule.runtime,
    state: { ...state, lock, requests: state.requests.filter((request) => request !== run) },
  };
}

/** Whether a run does the work of the times that a trigger is owed, so that they need none. */
function standsFor(run: Run, track: Track): boolean {
  if (run.cause === 'fixed') return true;
  if (run.cause === 'trigger' && track.next?.getTime() !== run.due.getTime()) return false;
  return isDeepStrictEqual(track.params, run.params);
}

function withMissedTimes(schedule: Schedule, run: Run, now: Date): Run {
  const { timeline } = tracksOf(schedule).find((track) => standsFor(run, track)) as Track;
  const [after, until] = [run.due.getTime(), now.getTime()];
  const passed = 1 + listTimes(timeline, { after, until, count: MAX_MISSED_COUNTED }).length;
  if (passed === 1 && until - after < ON_TIME_MS) return run;

  const count = Math.min(passed, MAX_MISSED_COUNTED);
  return { ...run, cause: 'catch_up', missed: { count, more: passed > count, from: run.due } };
}

/** Notes that the lock's task exists. */
export function markInserted(schedule: Schedule, task: ObjectId): Schedule {
  const { lock } = schedule.state;
  if (!lock?.task.equals(task) || lock.inserted) return schedule;
  return { ...schedule, state: { ...schedule.state, lock: { ...lock, inserted: true } } };
}

/** Records how a run ended. A run that no longer holds the lock changes nothing. */
export function settle(schedule: Schedule, ending: Ending, now: Date): Schedule {
  const { lock, ...unlocked } = schedule.state;
  if (!lock?.task.equals(ending.task)) return schedule;

  const { params, queue, since, inserted, ...run } = lock;
  const state: State = {
    ...unlocked,
    ...retriesAfter(schedule, lock, ending),
    recent: [{ ...run, ...ending }, ...unlocked.recent].slice(0, RECENT_RUNS),
  };
  return reconcile(schedule, { ...schedule, state }, now);
}

function retriesAfter(
  schedule: Schedule,
  lock: Lock,
  { outcome, ended }: Ending,
): Pick<State, 'retry' | 'retry_count'> {
  const { retry, retry_count } = schedule.state;
  if (outcome === 'succeeded') return { retry_count: 0, retry: undefined };
  // A cancelled retry is spent, or it would start again at once.
  if (outcome === 'cancelled') {
    return { retry_count, retry: lock.cause === 'retry' ? undefined : retry };
  }

  const delay = durationMs(settingsOf(schedule).retry_delay);
  if (delay === undefined) return { retry_count: retry_count + 1, retry: undefined };
  const due = new Date(ended.getTime() + delay);
  return {
    retry_count: retry_count + 1,
    retry: { cause: 'retry', due, params: lock.params, retry_of: lock.task },
  };
}
