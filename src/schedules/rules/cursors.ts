import { isDeepStrictEqual } from 'node:util';
import type { Params } from '../../tasks/task.js';
import type { Cursor, Schedule, Trigger } from '../schedule.js';
import { paramsOf, triggersOf } from './settings.js';
import { timelineOf, type Timeline } from './times.js';

/** A time this recent is still "now": it is neither missed nor in the past. */
export const ON_TIME_MS = 5000;

/** A trigger in force, with how far it has got. */
export interface Track extends Cursor {
  params: Params;
  timeline: Timeline;
}

export function tracksOf(schedule: Schedule): Track[] {
  return triggersOf(schedule).map((trigger, index) => {
    const cursor = schedule.state.cursors[index] as Cursor;
    return {
      ...cursor,
      params: paramsOf(schedule, trigger),
      timeline: timelineOf(trigger, cursor.since, schedule.exclusions),
    };
  });
}

function cursorAfter(since: Date, timeline: Timeline, after: number): Cursor {
  const next = timeline(after);
  return { since, next: next === undefined ? null : new Date(next) };
}

/** Moves the chosen triggers past every time up to now. */
export function advanceCursors(
  schedule: Schedule,
  now: Date,
  isChosen: (track: Track) => boolean = () => true,
): Cursor[] {
  return tracksOf(schedule).map((track) => {
    const { since, next, timeline } = track;
    const moves = next !== null && next <= now && isChosen(track);
    return moves ? cursorAfter(since, timeline, now.getTime()) : { since, next };
  });
}

/** Cursors for a new or changed schedule. A trigger whose times are unchanged keeps its place. */
export function carryCursors(before: Schedule | undefined, after: Schedule, now: Date): Cursor[] {
  const unclaimed = (before ? triggersOf(before) : []).map((trigger, index) => ({
    timing: timingOf(trigger),
    cursor: before?.state.cursors[index],
  }));
  const hasSameExclusions = isDeepStrictEqual(before?.exclusions, after.exclusions);

  return triggersOf(after).map((trigger) => {
    const timing = timingOf(trigger);
    const index = unclaimed.findIndex((old) => old.timing === timing);
    const kept = index < 0 ? undefined : unclaimed.splice(index, 1)[0]?.cursor;
    if (kept && hasSameExclusions) return kept;

    const since = kept?.since ?? now;
    const owed = kept ? kept.next : startedJustNow(trigger, now);
    const from = Math.min(now.getTime(), (owed?.getTime() ?? Infinity) - 1);
    return cursorAfter(since, timelineOf(trigger, since, after.exclusions), from);
  });
}

function timingOf({ cron, zone, start, period, iterations, end }: Trigger): string {
  return JSON.stringify(cron ? [cron, zone] : [start, period, iterations, end]);
}

/** A caller's `start` of "now" is a moment old when it reaches us, and must still run. */
function startedJustNow({ start }: Trigger, now: Date): Date | undefined {
  return start && now.getTime() - start.getTime() < ON_TIME_MS ? start : undefined;
}
