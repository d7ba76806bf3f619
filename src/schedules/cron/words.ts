import cronstrue from 'cronstrue';
import { parseCron } from './parse.js';

/** A valid cron expression as an English phrase. */
export function cronInWords(text: string): string {
  const { dialect, eitherDay, beforeMonthEnd } = parseCron(text);
  const options = {
    use24HourTimeFormat: true,
    dayOfWeekStartIndexZero: dialect === 'unix',
    logicalAndDayFields: dialect === 'unix' && !eitherDay,
    throwExceptionOnParseError: false,
  };
  // cronstrue knows neither a step with no start, nor L-nW, nor L alone as a day of the week.
  const parts = text.toUpperCase().trim().split(/\s+/);
  const known = parts.map((part) => part.replace(/(^|,)\//g, '$1*/').replace(/^(L-\d+)W$/, '$1'));
  if (known[5] === 'L') known[5] = 'SAT';

  const words = cronstrue.toString(known.join(' '), options);
  return beforeMonthEnd?.suffix ? `${words}, moved to the nearest weekday` : words;
}
