import type { z } from 'zod';
import type { Context } from '../../database/context.js';
import { findQueue } from '../../queues/queue.js';
import { wallTime } from '../../schedules/cron/zone.js';
import { listRuns } from '../../schedules/history.js';
import type { listInput } from '../../schedules/input.js';
import { presentSchedule, type ScheduleJson } from '../../schedules/present.js';
import { countByStatus } from '../../schedules/query.js';
import { retentionMsOf } from '../../schedules/retention.js';
import { upcomingRuns } from '../../schedules/rules/due.js';
import { triggersOf } from '../../schedules/rules/settings.js';
import type { Schedule, ZonedTrigger } from '../../schedules/schedule.js';
import { getSchedule } from '../../schedules/store.js';
import { whyScheduleWaits } from '../../schedules/why.js';
import { clockText, triggerInWords } from '../../schedules/words.js';
import type { Call, Reply } from '../route.js';

// What the templates need beyond a schedule's JSON.

const RUNS_SHOWN = 15;
const UPCOMING_SHOWN = 6;

const weekday = new Intl.DateTimeFormat('en', { weekday: 'short', timeZone: 'UTC' });

export function describeTriggers(triggers: ZonedTrigger[]): object[] {
  return triggers.map((trigger) => ({ ...trigger, words: triggerInWords(trigger) }));
}

export function describeTimes(times: Date[], zone: string): object[] {
  return times.map((at) => ({
    at,
    clock: `${weekday.format(wallTime(at.getTime(), zone))} ${clockText(at, zone)}`,
  }));
}

export async function listPageData(
  context: Context,
  query: z.output<typeof listInput>,
  total: number,
  schedules: ScheduleJson[],
): Promise<object> {
  const rows = schedules.map((schedule) => {
    const triggers = triggersOf(schedule);
    return {
      ...schedule,
      first: describeTriggers(triggers.slice(0, 1))[0],
      more: triggers.length - 1,
    };
  });
  const { offset, ...filter } = query;
  return { schedules: rows, total, offset, filter, counts: await countByStatus(context) };
}

export async function showSchedule({ context, path, wantsPage }: Call): Promise<Reply> {
  const stored = await getSchedule(context, path.id ?? '');
  const [schedule, why] = await Promise.all([
    presentSchedule(context, stored),
    whyScheduleWaits(context, stored),
  ]);
  if (!wantsPage) return { json: { ...schedule, why } };
  const data = await schedulePageData(context, stored, schedule);
  return { view: 'schedules/show', data: { ...data, why } };
}

async function schedulePageData(
  context: Context,
  stored: Schedule,
  schedule: ScheduleJson,
): Promise<object> {
  const { zone, exclusions, retention_days } = schedule;
  const now = context.clock.now();
  const [runs, queue] = await Promise.all([
    listRuns(context, schedule.id, { limit: RUNS_SHOWN }),
    findQueue(context, schedule.queue_id),
  ]);
  const keptMs = retentionMsOf(context, retention_days, queue);
  return {
    schedule,
    triggers: describeTriggers(triggersOf(schedule)),
    exclusions: exclusions.map(({ from, to }) => ({
      from: clockText(from, zone),
      to: clockText(to, zone),
      isPast: to <= now,
    })),
    upcoming: describeTimes(upcomingRuns(stored, now, UPCOMING_SHOWN), zone),
    runs,
    hasOlderRuns: runs.length === RUNS_SHOWN,
    keptMs: keptMs < Infinity ? keptMs : null,
  };
}
