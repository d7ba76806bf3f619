import { UserError } from '../common/errors.js';

/** A threshold of the Monitoring Plugins guidelines: `[@][start:]end`, with `~` for no start. */
export interface Range {
  text: string;
  start: number;
  end: number;
  alertsInside: boolean;
}

const NUMBER = String.raw`[-+]?(?:\d+\.?\d*|\.\d+)`;
const RANGE = new RegExp(`^(@)?(?:(~|${NUMBER})?:(${NUMBER})?|(${NUMBER}))$`);

export function parseRange(text: string): Range {
  const match = RANGE.exec(text);
  if (!match) throw new UserError(`"${text}" is not a range such as 10, 10:, ~:10, 5:10 or @5:10`);
  const [, at, from, to, alone] = match;
  const start = from === '~' ? -Infinity : Number(from ?? 0);
  const end = Number(to ?? alone ?? Infinity);
  if (start > end) throw new UserError(`the range "${text}" starts after it ends`);
  return { text, start, end, alertsInside: at !== undefined };
}

export function alerts({ start, end, alertsInside }: Range, value: number): boolean {
  return (value >= start && value <= end) === alertsInside;
}
