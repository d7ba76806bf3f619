import { DAY, HOUR, MINUTE, SECOND } from './time.js';

type Unit = [ms: number, name: string];

function twoUnits(ms: number, [large, largeName]: Unit, [small, smallName]: Unit): string {
  const whole = `${Math.floor(ms / large)} ${largeName}`;
  const rest = Math.floor((ms % large) / small);
  return rest === 0 ? whole : `${whole} ${rest} ${smallName}`;
}

/** 340 ms, 4.2 s, 3 min 20 s, 2 h 5 min */
export function spanInWords(ms: number): string {
  if (ms < SECOND) return `${Math.max(Math.floor(ms), 0)} ms`;
  if (ms < 10 * SECOND) return `${Math.floor(ms / 100) / 10} s`;
  if (ms < MINUTE) return `${Math.floor(ms / SECOND)} s`;
  if (ms < HOUR) return twoUnits(ms, [MINUTE, 'min'], [SECOND, 's']);
  if (ms < DAY) return twoUnits(ms, [HOUR, 'h'], [MINUTE, 'min']);
  return twoUnits(ms, [DAY, 'd'], [HOUR, 'h']);
}

/** 20 s, 35 min, 2 h 10 min: no more exact than an estimate deserves. */
export function roughSpan(ms: number): string {
  if (ms < MINUTE) return spanInWords(Math.max(1, Math.round(ms / SECOND)) * SECOND);
  let step = HOUR;
  if (ms < DAY) step = ms < HOUR ? MINUTE : 10 * MINUTE;
  return spanInWords(Math.round(ms / step) * step);
}

/** 1 task, 12,431 tasks */
export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${count.toLocaleString('en')} ${count === 1 ? noun : plural}`;
}

/** 2027-01-04 16:30:00 UTC */
export function utcInWords(time: Date): string {
  return time.toISOString().replace(/T(.{8}).*/, ' $1 UTC');
}
