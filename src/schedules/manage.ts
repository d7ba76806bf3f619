import { recordChange } from '../audit/record.js';
import { pickBy } from '../common/collections.js';
import { validate } from '../common/validate.js';
import type { Context } from '../database/context.js';
import { pluginParameters } from '../queues/queue.js';
import { applyParameters } from '../tasks/parameters.js';
import { auditRevision } from './audit.js';
import { checkDefinition, toInput } from './definition.js';
import { insertRuns } from './deliver.js';
import { configIdOf, takeIds } from './ids.js';
import { overrideInput, type ScheduleInput } from './input.js';
import { retireSchedule } from './retention.js';
import * as rules from './rules/changes.js';
import type { Schedule } from './schedule.js';
import { changeSchedule, getSchedule, newSchedule, scheduleCollection } from './store.js';
import type { Rule, StoredSchedule } from './store.js';

// Everything that the API, the console and the library can do to a schedule.

type Id = number | string;

export async function createSchedule(context: Context, input: unknown): Promise<StoredSchedule> {
  const definition = await checkDefinition(context, input);
  const [_id, config_id] = await Promise.all([
    takeIds(context, 'schedules'),
    configIdOf(context, definition.job_name),
  ]);
  const schedule = newSchedule(
    { _id, source: 'api', config_id, ...definition },
    context.clock.now(),
  );

  await scheduleCollection(context).insertOne(schedule);
  context.signals.send('schedules');
  const after = toInput(schedule);
  await recordChange(context, { action: 'schedule.create', subject: schedule.key, after });
  return schedule;
}

/** Changes the configured values that are given, and leaves the rest. */
export function updateSchedule(
  context: Context,
  id: Id,
  changes: Partial<ScheduleInput>,
): Promise<StoredSchedule> {
  const given = pickBy<unknown>(changes, (value) => value !== undefined);
  return change(context, id, 'update', async (schedule, now) => {
    refuseIfConfigured(schedule);
    const definition = await checkDefinition(context, { ...toInput(schedule), ...given });
    const config_id = await configIdOf(context, definition.job_name);
    return rules.redefine(schedule, { ...definition, config_id }, now);
  });
}

/** Sets or resets runtime values, or removes the lock. */
export async function overrideSchedule(
  context: Context,
  id: Id,
  input: unknown,
): Promise<StoredSchedule> {
  const values = validate(overrideInput, input);
  return change(context, id, 'override', async (schedule, now) => {
    // The lock is the only record of a run whose task is still to be inserted.
    if (values.remove_lock) await insertRuns(context, [schedule]);
    return rules.override(schedule, values, now);
  });
}

export function holdSchedule(context: Context, id: Id): Promise<StoredSchedule> {
  return change(context, id, 'hold', rules.hold);
}

export function releaseSchedule(context: Context, id: Id): Promise<StoredSchedule> {
  return change(context, id, 'release', rules.release);
}

export function cancelSchedule(context: Context, id: Id): Promise<StoredSchedule> {
  return change(context, id, 'cancel', rules.cancel);
}

export function runScheduleNow(context: Context, id: Id): Promise<StoredSchedule> {
  return change(context, id, 'run', (schedule, now) => {
    applyParameters(pluginParameters(context, schedule.job_name), schedule.params);
    return rules.requestRun(schedule, now);
  });
}

/** Its runs stay, and one that is in hand goes on. */
export async function deleteSchedule(context: Context, id: Id): Promise<StoredSchedule> {
  for (;;) {
    const schedule = await getSchedule(context, id);
    const { _id, version, key } = schedule;
    if (schedule.source !== 'removed') refuseIfConfigured(schedule);
    await insertRuns(context, [schedule]);
    await retireSchedule(context, schedule);

    const { deletedCount } = await scheduleCollection(context).deleteOne({ _id, version });
    if (deletedCount === 0) continue;
    const before = toInput(schedule);
    await recordChange(context, { action: 'schedule.delete', subject: key, before });
    return schedule;
  }
}

function refuseIfConfigured({ source, key }: Schedule): void {
  if (source === 'api') return;
  throw new rules.ScheduleConflict(
    `the schedule ${key} comes from the config file; change it there, or override its values`,
  );
}

async function change(context: Context, id: Id, verb: string, rule: Rule): Promise<StoredSchedule> {
  const revision = await changeSchedule(context, id, rule);
  await auditRevision(context, verb, revision);
  return revision.after;
}
