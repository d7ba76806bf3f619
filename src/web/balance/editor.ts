import { planOf, readBalance } from '../../balance/plan.js';
import type { Survey } from '../../balance/survey.js';
import { groupBy } from '../../common/collections.js';
import { durationMs } from '../../common/duration.js';
import { UserError } from '../../common/errors.js';
import { integer, validate } from '../../common/validate.js';
import type { Context } from '../../database/context.js';
import { allQueues, queueName, queueNames } from '../../queues/queue.js';

// The page's editor has numbered rows, `day_N`, `time_N` and `threads_N`, and a `priority_ID`
// for each queue. Its other form has only `disable_for`.

const SPARE_ROWS = 2;

type Fields = Record<string, unknown>;

export interface Editor {
  rows: { day: string; time: string; threads: number | '' }[];
  queues: { id: string; name: string; priority: number | '' }[];
}

function numbered(fields: Fields, prefix: string): string[] {
  const names = Object.keys(fields).filter((name) => name.startsWith(prefix));
  return names.map((name) => name.slice(prefix.length));
}

/** `typed` is a refused form, which may have more rows than the plan. */
export function editorOf({ plan, queues, members }: Survey, typed: Fields): Editor {
  const rows: Editor['rows'] = Object.entries(plan.max_tasks)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([entry, threads]) => ({ day: entry.slice(0, 1), time: entry.slice(2), threads }));
  const wanted = Math.max(rows.length + SPARE_ROWS, numbered(typed, 'time_').length);
  while (rows.length < wanted) rows.push({ day: '*', time: '', threads: '' });

  const priorities = new Map(members.map(({ queue, group }) => [queue, group + 1]));
  const listedFirst = new Set([
    ...members.toSorted((a, b) => b.group - a.group).map(({ queue }) => queue),
    ...queues,
  ]);
  return {
    rows,
    queues: [...listedFirst].map((queue) => ({
      id: String(queue._id),
      name: queueName(queue),
      priority: priorities.get(queue) ?? '',
    })),
  };
}

function textOf(fields: Fields, name: string): string {
  const value = fields[name];
  return typeof value === 'string' ? value.trim() : '';
}

function budgetFrom(fields: Fields): Record<string, string> {
  const entries = new Map<string, string>();
  numbered(fields, 'time_').forEach((row, index) => {
    const [day, time, threads] = ['day', 'time', 'threads'].map((name) =>
      textOf(fields, `${name}_${row}`),
    );
    if (!threads) return;
    const entry = `${day} ${time}`;
    if (!time) throw new UserError(`row ${index + 1} of the budget has no time`);
    if (entries.has(entry)) {
      throw new UserError(`row ${index + 1} of the budget has the day and time of an earlier row`);
    }
    entries.set(entry, threads);
  });
  return Object.fromEntries(entries);
}

async function groupsFrom(context: Context, fields: Fields): Promise<string[][]> {
  const names = queueNames(await allQueues(context));
  const listed = numbered(fields, 'priority_').flatMap((id) => {
    const name = names.get(id);
    const typed = textOf(fields, `priority_${id}`);
    if (name === undefined || !typed) return [];
    const priority = validate(integer('must be a whole number'), typed, `the priority of ${name}`);
    return { name, priority };
  });
  listed.sort((a, b) => a.priority - b.priority);
  const groups = groupBy(listed, ({ priority }) => String(priority));
  return groups.map((group) => group.map(({ name }) => name));
}

/** The stored plan with a new `disabled`, less any queue that has been deleted. */
async function withDisabled(context: Context, span: string): Promise<Fields> {
  const ms = span === '' ? 0 : durationMs(span);
  if (ms === undefined) throw new UserError('disable_for must be a duration such as 30m or 2h');
  const [stored, queues] = await Promise.all([readBalance(context), allQueues(context)]);
  const plan = planOf(stored);
  const names = new Set(queues.map(queueName));
  return {
    max_tasks: plan.max_tasks,
    queues: plan.queues.map((group) => group.filter((name) => names.has(name))),
    disabled: ms > 0 ? Math.ceil((context.clock.now().getTime() + ms) / 1000) : null,
  };
}

/** What one of the page's forms asks for, as `POST /balance` takes it. Other fields stay as they are. */
export async function inputFromForm(context: Context, fields: Fields): Promise<Fields> {
  if ('disable_for' in fields) return withDisabled(context, textOf(fields, 'disable_for'));
  if (!('time_1' in fields)) return fields;
  return { max_tasks: budgetFrom(fields), queues: await groupsFrom(context, fields) };
}
