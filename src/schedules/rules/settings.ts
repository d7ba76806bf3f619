import type { Params } from '../../tasks/task.js';
import type { Schedule, Settings, Trigger, ZonedTrigger } from '../schedule.js';

/** The values in force. A runtime `false` or `0` overrides like any other. */
export function settingsOf({ configured, runtime }: Schedule): Settings {
  return {
    active: runtime.active ?? configured.active,
    reactivate_on_start: runtime.reactivate_on_start ?? configured.reactivate_on_start,
    max_retries: runtime.max_retries ?? configured.max_retries,
    retry_delay: runtime.retry_delay ?? configured.retry_delay,
  };
}

/** The triggers in force, each with its zone. */
export function triggersOf(
  schedule: Pick<Schedule, 'triggers' | 'runtime' | 'zone'>,
): ZonedTrigger[] {
  const { triggers, runtime } = schedule;
  // A runtime cron over a lone trigger changes when it fires, and not its zone or params.
  const lone = triggers.length === 1 ? triggers[0] : undefined;
  const override = { cron: runtime.cron, zone: lone?.zone, params: lone?.params };
  const inForce = runtime.cron ? [override] : triggers;
  return inForce.map((trigger) => ({ ...trigger, zone: trigger.zone ?? schedule.zone }));
}

export function paramsOf(schedule: Pick<Schedule, 'params'>, trigger: Trigger): Params {
  return { ...schedule.params, ...trigger.params };
}

/** A limit of three retries is used up by the fourth failure in a row. */
export function isExhausted(schedule: Schedule): boolean {
  return schedule.state.retry_count > settingsOf(schedule).max_retries;
}

export function isStopped(schedule: Schedule): boolean {
  return !settingsOf(schedule).active || isExhausted(schedule);
}

export function isWithdrawn(schedule: Schedule): boolean {
  return schedule.state.cancelled || schedule.source === 'removed';
}

/** Whether its triggers' times pass without a run. */
export function isIdle(schedule: Schedule): boolean {
  return isStopped(schedule) || isWithdrawn(schedule);
}
