import { DAY_MINUTES, minuteOfWeek, WEEK_MINUTES, weekSteps } from './budget.js';
import type { Plan } from './plan.js';

export const DAYS = ['Sunday', 'Monday', 'Tuesday', 'Wednesday', 'Thursday', 'Friday', 'Saturday'];

/** A stretch of the week with one budget, in minutes from Sunday's midnight. */
interface Stretch {
  from: number;
  to: number;
  threads: number;
  /** Such as `Monday 07:00`. */
  start: string;
}

export interface Week {
  stretches: Stretch[];
  highest: number;
  lowest: number;
  now: number;
  /** The next stretch with another budget. */
  next?: Stretch | undefined;
}

function minuteInWords(minute: number): string {
  const time = new Date((minute % DAY_MINUTES) * 60_000).toISOString().slice(11, 16);
  return `${DAYS[Math.floor(minute / DAY_MINUTES)]} ${time}`;
}

/** The budget through the week, for its chart. An empty plan has none. */
export function weekOf(maxTasks: Plan['max_tasks'], time: Date, zone: string): Week | undefined {
  const steps = weekSteps(maxTasks);
  const last = steps.at(-1);
  if (!last) return undefined;

  const whole = steps[0]?.minute === 0 ? steps : [{ ...last, minute: 0 }, ...steps];
  const changes = whole.filter(({ threads }, index) => threads !== whole[index - 1]?.threads);
  const stretches = changes.map(({ minute, threads }, index) => ({
    from: minute,
    to: changes[index + 1]?.minute ?? WEEK_MINUTES,
    threads,
    start: minuteInWords(minute),
  }));

  const now = minuteOfWeek(time, zone);
  const present = stretches.findLast(({ from }) => from <= now);
  const coming = [...stretches.filter(({ from }) => from > now), ...stretches];
  const budgets = stretches.map(({ threads }) => threads);
  return {
    stretches,
    highest: Math.max(...budgets),
    lowest: Math.min(...budgets),
    now,
    next: coming.find(({ threads }) => threads !== present?.threads),
  };
}
