import { Cron } from 'croner';
import { readList, YEAR } from './fields.js';
import type { Expression } from './parse.js';

/** The first matching wall-clock time after the given one. It knows nothing of zones. */
export type Calendar = (after: number) => number | undefined;

const ALL_YEARS = readList('*', YEAR, 'quartz');
const END_OF_TIME = Date.UTC(YEAR.max + 1, 0, 1);

export function calendarOf(expression: Expression): Calendar {
  const crons = splitByMonthLength(expression).map(toCroner);
  return (after) => {
    const times = crons.map((cron) => cron.nextRun(new Date(after))?.getTime() ?? Infinity);
    const first = Math.min(...times);
    return first < END_OF_TIME ? first : undefined;
  };
}

function toCroner(expression: Expression): Cron {
  const { seconds, minutes, hours, days, months, weekdays, years = '*' } = expression;
  const pattern = [seconds, minutes, hours, days, months, weekdays, years].join(' ');
  return new Cron(pattern, { utcOffset: 0, domAndDow: !expression.eitherDay });
}

/** Among months of one length, "three days before the end" is a plain day of the month. */
function splitByMonthLength(expression: Expression): Expression[] {
  const { beforeMonthEnd, years } = expression;
  if (!beforeMonthEnd) return [expression];

  const groups = [
    { length: 31, months: [1, 3, 5, 7, 8, 10, 12], years },
    { length: 30, months: [4, 6, 9, 11], years },
    // Every fourth year from 1970 to 2099 is a leap year, with no exception.
    { length: 29, months: [2], years: (years ?? ALL_YEARS).filter((year) => year % 4 === 0) },
    { length: 28, months: [2], years: (years ?? ALL_YEARS).filter((year) => year % 4 !== 0) },
  ];
  return groups
    .filter((group) => group.length > beforeMonthEnd.days && group.years?.length !== 0)
    .map((group) => ({
      ...expression,
      days: `${group.length - beforeMonthEnd.days}${beforeMonthEnd.suffix}`,
      months: group.months.filter((month) => expression.months.includes(month)),
      years: group.years,
    }))
    .filter(({ months }) => months.length > 0);
}
