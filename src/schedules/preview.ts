import { validate } from '../common/validate.js';
import { previewInput, timingInput } from './input.js';
import { triggersOf } from './rules/settings.js';
import { listTimes, mergeTimelines, timelineOf } from './rules/times.js';
import type { ZonedTrigger } from './schedule.js';
import { cronText } from './values.js';

const DEFAULT_COUNT = 5;

export interface Preview {
  zone: string;
  triggers: ZonedTrigger[];
  times: Date[];
}

/** The next times of one cron expression. */
export function previewCron(input: unknown, now: Date): Preview {
  const { cron, dialect, zone, after, count } = validate(previewInput, input);
  validate(cronText(dialect), cron, 'cron');
  const timing = { zone: zone ?? undefined, triggers: [{ cron }] };
  return previewTiming(timing, after ?? now, count ?? DEFAULT_COUNT);
}

/** The times at which a schedule would run if it were saved at `now`. */
export function previewTiming(input: unknown, now: Date, count = DEFAULT_COUNT): Preview {
  const timing = validate(timingInput, input);
  const { zone, exclusions } = timing;
  const triggers = triggersOf({ ...timing, runtime: {} });
  const timeline = mergeTimelines(triggers.map((trigger) => timelineOf(trigger, now, exclusions)));
  const times = listTimes(timeline, { after: now.getTime(), count });
  return { zone, triggers, times: times.map((time) => new Date(time)) };
}
