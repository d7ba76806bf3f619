import { mapValues, sum } from '../../common/collections.js';
import type { Context } from '../../database/context.js';
import { parseId } from '../../database/expressions.js';
import { allOf, countDocuments, type Query } from '../../database/query.js';
import { allQueues } from '../../queues/queue.js';
import { NOT_RETRIED } from '../../schedules/retry.js';
import type { Action } from '../action-writes.js';
import { countBatch, queueOfBatch } from '../batch-counts.js';
import { allows, IN_HAND, STATES, STATUS, STATUS_WORDS, type State } from '../status.js';
import { countStates } from './counts.js';
import type { Search } from './filter.js';

/** Up to this many, the tasks themselves are counted, since counters can trail them. */
const FEW = 5000;

export interface Reach {
  matched: number;
  /** Those whose status allows the action. */
  eligible: number;
}

function allowing(action: Action): object {
  if (action === 'delete') return { status: { $nin: IN_HAND } };
  const listed = STATUS_WORDS.map((word) => STATUS[word]).filter((code) => allows(action, code));
  const failures = allows(action, STATUS.failed) ? [{ status: { $gt: STATUS.failed } }] : [];
  const inStatus = { $or: [{ status: { $in: listed } }, ...failures] };
  return action === 'retry' ? { ...inStatus, ...NOT_RETRIED } : inStatus;
}

/** A search's tasks by state, if it is for a whole batch or for what has counters. */
async function keptCounts(
  context: Context,
  search: Search,
): Promise<Record<string, number> | undefined> {
  const names = Object.keys(search);
  const batch = names.length === 1 && parseId(search.batch);
  if (batch) {
    const queue = await queueOfBatch(context, batch);
    return queue && (await countBatch(context, { queue, batch }))?.counts;
  }
  if (!names.every((name) => name === 'queue' || name === 'cause')) return undefined;
  const tallies = await countStates(context, search, await allQueues(context));
  const isCapped = Object.values(tallies).some((tally) => tally.isCapped);
  return isCapped ? undefined : mapValues(tallies, ({ count }) => count);
}

async function keptReach(
  context: Context,
  action: Action,
  { status = STATES, ...search }: Search,
): Promise<Reach | undefined> {
  const states = [...new Set([status].flat())] as State[];
  const counts =
    states.every((state) => STATES.includes(state)) && (await keptCounts(context, search));
  if (!counts) return undefined;
  const total = (some: State[]): number => sum(some.map((state) => counts[state] ?? 0));
  const allowed = states.filter((state) => allows(action, STATUS[state]));
  return { matched: total(states), eligible: total(allowed) };
}

/** Counts what an action on `search`, which `query` runs, would touch. */
export async function countReach(
  context: Context,
  action: Action,
  search: Search,
  query: Query,
): Promise<Reach> {
  const kept = await keptReach(context, action, search);
  if (kept && kept.matched > FEW) return kept;
  const [matched, eligible] = await Promise.all([
    countDocuments(context, query),
    countDocuments(context, { ...query, filter: allOf([query.filter, allowing(action)]) }),
  ]);
  return { matched, eligible };
}
