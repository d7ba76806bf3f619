import { z } from 'zod';
import { sum } from '../../common/collections.js';
import { ageMs, MINUTE, SECOND } from '../../common/time.js';
import { roughSpan } from '../../common/words.js';
import type { Activity } from '../activity.js';
import { rulesOf } from '../settings.js';
import type { Facts } from './facts.js';
import type { Reason } from './reason.js';

/** The rate looks back no further than it takes to see this much, so it follows a change soon. */
const ENOUGH = { ends: 30, ms: MINUTE };
/** Fewer minutes of growth than this may be one large upload. */
const GROWING_MINUTES = 3;
/** Running tasks count as stuck after this long, and this many times the usual duration. */
const STUCK = { ms: 5 * MINUTE, timesUsual: 5 };

export const forecastSchema = z.object({
  state: z.enum(['idle', 'done', 'running', 'waiting', 'paused', 'stalled', 'growing']),
  text: z.string().describe('Such as "done in about 35 min"'),
  progress: z.number().describe('The share of its tasks that have ended, from 0 to 1'),
  per_second: z.number().nullable().describe('Attempts that end each second'),
  seconds_left: z.number().nullable(),
});

export type Forecast = z.output<typeof forecastSchema>;

function ends({ succeeded = 0, failed = 0, orphaned = 0 }: Partial<Activity> = {}): number {
  return succeeded + failed + orphaned;
}

function usualDurationMs({ total }: Facts): number | undefined {
  return total?.duration_ms ? total.duration_ms / Math.max(1, ends(total)) : undefined;
}

/** Attempts a second since the queue last stood still, if enough have ended to tell. */
function measuredRate(facts: Facts): number | undefined {
  const longestGapMs = Math.max(30 * SECOND, 2 * (usualDurationMs(facts) ?? 0));
  let count = 0;
  let spanMs = 0;
  for (const minute of facts.minutes.filter((one) => ends(one) > 0)) {
    if (ageMs(minute.last_end, facts.now) - spanMs > longestGapMs) break;
    count += ends(minute);
    spanMs = ageMs(minute.first_end, facts.now);
    if (count >= ENOUGH.ends && spanMs >= ENOUGH.ms) break;
  }
  // The first end only opens the span. Tasks that end in waves need a whole wave to be seen.
  const isTelling = count > 1 && spanMs >= Math.max(2 * SECOND, usualDurationMs(facts) ?? 0);
  return isTelling ? ((count - 1) * SECOND) / spanMs : undefined;
}

function perSecond(facts: Facts): number | null {
  const { running, queued } = facts.summary;
  const usualMs = usualDurationMs(facts);
  const expected = usualMs && running > 0 ? (running * SECOND) / usualMs : Infinity;
  // A rate limit lets a burst through, which says nothing of the long run.
  const limit = rulesOf(facts.queue).rateLimit;
  const allowed = limit && queued > 0 ? (limit.count * SECOND) / limit.perMs : Infinity;
  const rate = Math.min(measuredRate(facts) ?? expected, allowed);
  return Number.isFinite(rate) ? rate : null;
}

function isGrowing({ minutes, now, summary }: Facts): boolean {
  const grew = minutes
    .filter((minute) => (minute.submitted ?? 0) > ends(minute) + (minute.cancelled ?? 0))
    .map(({ at }) => Math.floor(ageMs(at, now) / MINUTE));
  // The present minute may be too young to show anything.
  const newest = grew[0] ?? Infinity;
  const isUnbroken = newest <= 1 && grew[GROWING_MINUTES - 1] === newest + GROWING_MINUTES - 1;
  return isUnbroken && summary.queued > summary.waiting;
}

function isStuck(facts: Facts): boolean {
  const { inHand, total, now } = facts;
  const usualMs = usualDurationMs(facts);
  if (!inHand || usualMs === undefined) return false;
  const stillMs = Math.min(ageMs(inHand.latest, now), ageMs(total?.last_end, now));
  return stillMs > Math.max(STUCK.ms, STUCK.timesUsual * usualMs);
}

function stateOf(facts: Facts, why: Reason | null): Forecast['state'] {
  const { paused, queued, running, completed } = facts.summary;
  if (paused) return 'paused';
  if (queued + running === 0) return completed > 0 ? 'done' : 'idle';
  if (why?.code === 'balancer' || (why?.code === 'not_due' && running === 0)) return 'waiting';
  if (why?.blocks || isStuck(facts)) return 'stalled';
  if (why?.code === 'nodes_full' && running === 0) return 'waiting';
  return isGrowing(facts) ? 'growing' : 'running';
}

/** When a queue will finish, at its recent rate. Tasks that are not due yet are left out. */
export function forecast(facts: Facts, why: Reason | null): Forecast {
  const { queued, waiting, running, completed, cancelled, orphaned } = facts.summary;
  const ended = sum([completed, cancelled, orphaned]);
  const progress = ended / Math.max(1, ended + queued + running);
  const state = stateOf(facts, why);
  const per_second = state === 'running' || state === 'growing' ? perSecond(facts) : null;
  if (state !== 'running' || per_second === null) {
    const text = state === 'running' ? 'no estimate yet' : state;
    return { state, text, progress, per_second, seconds_left: null };
  }

  const seconds_left = Math.ceil((queued - waiting + running) / per_second);
  const subject = waiting > 0 ? 'due tasks done' : 'done';
  const text = `${subject} in about ${roughSpan(seconds_left * SECOND)}`;
  return { state, text, progress, per_second, seconds_left };
}
