import { validate } from '../common/validate.js';
import { previewInput, timingInput } from './input.js';
import { listTimes, mergeTimelines, timelineOf } from './rules/times.js';
import { cronText } from './values.js';

const USUAL_COUNT = 5;

/** The next times of one cron expression. */
export function previewCron(input: unknown, now: Date): Date[] {
  const { cron, dialect, zone, after, count } = validate(previewInput, input);
  validate(cronText(dialect), cron, 'cron');
  const timing = { zone: zone ?? undefined, triggers: [{ cron }] };
  return previewTiming(timing, after ?? now, count ?? USUAL_COUNT);
}

/** The times at which a schedule would run if it were saved at `now`. */
export function previewTiming(input: unknown, now: Date, count = USUAL_COUNT): Date[] {
  const { zone, triggers, exclusions } = validate(timingInput, input);
  const timelines = triggers.map((trigger) =>
    timelineOf({ ...trigger, zone: trigger.zone ?? zone }, now, exclusions),
  );
  const times = listTimes(mergeTimelines(timelines), { after: now.getTime(), count });
  return times.map((time) => new Date(time));
}
