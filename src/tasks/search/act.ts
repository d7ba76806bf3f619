import type { ObjectId } from 'mongodb';
import { z } from 'zod';
import { recordChange } from '../../audit/record.js';
import { UserError } from '../../common/errors.js';
import { parseJson } from '../../common/json.js';
import { integer, oneOf, removable, validate } from '../../common/validate.js';
import type { Context } from '../../database/context.js';
import { parseId } from '../../database/expressions.js';
import { asUserQuery } from '../../database/query-safety.js';
import { isBlank } from '../../database/query-values.js';
import type { Query } from '../../database/query.js';
import { ACTIONS } from '../action-writes.js';
import { actOnTasks, type ActionResult } from '../actions.js';
import { cancelLoad, isLoading } from '../files/batches.js';
import { taskQuery, type Search } from './filter.js';
import { countReach, type Reach } from './reach.js';

export const taskAction = z.strictObject({
  action: oneOf(ACTIONS),
  filter: z.preprocess(
    (value) => (typeof value === 'string' && value !== '' ? parseJson(value) : value),
    z.record(z.string(), z.unknown(), { error: 'must be an object of search fields' }),
  ),
  limit: removable(integer('must be a positive integer', 1)).optional(),
});

export type TaskAction = z.output<typeof taskAction>;

async function queryToActOn(context: Context, filter: Search): Promise<Query> {
  const names = Object.keys(filter);
  if (names.length === 0) {
    throw new UserError('filter must not be empty: that would act on every task');
  }
  // A search drops an empty value. Here an unset variable would widen a deletion.
  const blank = names.find((name) => isBlank(filter[name]));
  if (blank !== undefined) throw new UserError(`the filter's ${blank.slice(0, 100)} is empty`);
  return taskQuery(context, filter);
}

/** The batch that is cancelled or deleted whole, and so must load no further. */
function batchToStop({ action, filter, limit }: TaskAction): ObjectId | undefined {
  const isWhole = !limit && Object.keys(filter).length === 1;
  return isWhole && action !== 'retry' ? parseId(filter.batch) : undefined;
}

/** Says what an action would touch, and changes nothing. */
export async function reachOf(
  context: Context,
  order: TaskAction,
): Promise<Reach & { stops_load: boolean }> {
  const query = await queryToActOn(context, order.filter);
  const reach = await countReach(context, order.action, order.filter, query);
  const batch = batchToStop(order);
  return { ...reach, stops_load: batch !== undefined && (await isLoading(context, batch)) };
}

/** Retries, cancels or deletes what a search finds. `sent` is `{action, filter, limit}`. */
export async function actOnSearch(context: Context, sent: unknown): Promise<ActionResult> {
  const order = validate(taskAction, sent);
  const { action, filter: search, limit } = order;
  const { filter, hint } = await queryToActOn(context, search);
  const batch = batchToStop(order);
  if (batch) await cancelLoad(context, batch);

  const request = { action, filter, hint, limit: limit ?? undefined };
  const result = await asUserQuery(() => actOnTasks(context, request));
  await recordChange(context, {
    action: `task.${action}`,
    subject:
      typeof search.id === 'string' ? search.id : `${result.changed} of ${result.matched} matching`,
    after: { filter: search, limit: request.limit, ...result },
  });
  return result;
}
