import type { Document, Filter, ObjectId } from 'mongodb';
import { groupBy } from '../common/collections.js';
import { toJson } from '../common/json.js';
import type { Context } from '../database/context.js';
import { outlastOutage } from '../database/outage.js';
import { ACTION_WRITES, type Action, type Found, type Order } from './action-writes.js';
import { CANCELLED } from './result.js';
import { allows } from './status.js';
import { taskCollection, type Task } from './task.js';

const PAGE_SIZE = 1000;
/** How often to go after tasks that changed status between our read and our write. */
const MAX_ROUNDS = 5;
const PATIENCE_MS = 60_000;

const PROJECTION = {
  queue: 1,
  status: 1,
  cause: 1,
  claim: 1,
  schedule: 1,
  unique_key: 1,
  cancel_requested: 1,
};

export interface ActionRequest {
  action: Action;
  filter: Filter<Task>;
  /** The index that serves `filter` in `_id` order. */
  hint?: Document | undefined;
  /** Stop after changing this many. */
  limit?: number | undefined;
  /** For a cancellation: the error that its tasks show. */
  reason?: string | undefined;
}

export interface ActionResult {
  matched: number;
  changed: number;
}

function read(
  context: Context,
  filter: Filter<Task>,
  limit: number,
  hint?: Document,
): Promise<Found[]> {
  const maxTimeMS = context.config.query_timeout;
  const options = { projection: PROJECTION, sort: { _id: 1 as const }, limit, maxTimeMS, hint };
  return taskCollection(context).find(filter, options).batchSize(limit).toArray();
}

/** Tasks that are alike change in one write, whose count says exactly which counters moved. */
function kindOf({ queue, status, cause, claim, schedule }: Found): string {
  return toJson([queue, status, cause, claim === undefined, schedule?.id]);
}

async function actOnPage(
  context: Context,
  { action, filter }: ActionRequest,
  order: Order,
  page: Found[],
): Promise<number> {
  let changed = 0;
  let found = page;
  for (let round = 0; round < MAX_ROUNDS && found.length > 0; round += 1) {
    const open = found.filter(({ status }) => allows(action, status));
    const missed: ObjectId[] = [];
    for (const group of groupBy(open, kindOf)) {
      const count = await outlastOutage(async (isRepeat) => {
        const written = await ACTION_WRITES[action](context, group, order);
        // What a repeat finds changed, the write whose reply was lost has changed.
        return isRepeat ? group.length : written;
      }, PATIENCE_MS);
      changed += count;
      if (count < group.length) missed.push(...group.map(({ _id }) => _id));
    }
    // Only a cancellation chases a task that moved: the others meant the state that they saw.
    if (action !== 'cancel' || missed.length === 0) break;
    const again = { _id: { $in: missed }, cancel_requested: { $ne: true } };
    found = await read(context, { $and: [filter, again] }, PAGE_SIZE);
  }
  return changed;
}

/** Retries, cancels or deletes the matching tasks whose status allows it, a page at a time. */
export async function actOnTasks(context: Context, request: ActionRequest): Promise<ActionResult> {
  const { filter, limit = Infinity, reason = CANCELLED.error } = request;
  const order = { since: context.clock.now(), reason };
  const result = { matched: 0, changed: 0 };
  let rest = filter;
  while (result.changed < limit) {
    const size = Math.min(PAGE_SIZE, limit - result.changed);
    const patienceMs = result.matched > 0 ? PATIENCE_MS : 0;
    const page = await outlastOutage(() => read(context, rest, size, request.hint), patienceMs);
    if (result.matched === 0 && context.caller?.hasLeft) break;
    if (context.caller) context.caller.mustWait = true;

    result.matched += page.length;
    result.changed += await actOnPage(context, request, order, page);
    const last = page[size - 1];
    if (!last) break;
    rest = { $and: [filter, { _id: { $gt: last._id } }] };
  }
  return result;
}
