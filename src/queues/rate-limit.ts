import type { ObjectId } from 'mongodb';
import { sum } from '../common/collections.js';
import type { Context } from '../database/context.js';
import { queueCollection } from './queue.js';
import type { Rules } from './settings.js';

/** Starts that were allowed. They count against the limit until `per` after `at`. */
interface Grant {
  at: number;
  count: number;
}

export interface RateState {
  version: number;
  grants: Grant[];
}

type Limit = NonNullable<Rules['rateLimit']>;

/** Grants this close together are kept as one, at the later time, which bounds the list. */
const STEPS_PER_WINDOW = 50;

export interface Allowance {
  count: number;
  /** When no start is allowed: how long until one is. */
  waitMs: number;
}

/** How many of `wanted` starts keep every window of `perMs` within the limit, and the new list. */
export function allow(
  { count: limit, perMs }: Limit,
  earlier: Grant[],
  wanted: number,
  now: number,
): Allowance & { grants: Grant[] } {
  const grants = earlier.filter(({ at }) => at + perMs > now);
  const count = Math.max(0, Math.min(wanted, limit - sum(grants.map((grant) => grant.count))));
  if (count === 0) return { count, grants, waitMs: (grants[0]?.at ?? now) + perMs - now };

  const stepOf = (at: number): number => Math.floor((at * STEPS_PER_WINDOW) / perMs);
  const last = grants.at(-1);
  const merged = last && stepOf(last.at) >= stepOf(now) ? grants.pop() : undefined;
  grants.push({ at: Math.max(now, merged?.at ?? 0), count: count + (merged?.count ?? 0) });
  return { count, grants, waitMs: 0 };
}

/** A task starts a moment after its grant, and must still fall outside the next window. */
const START_MARGIN_MS = 50;

/** Takes up to `wanted` starts from the queue's allowance, which all nodes share. */
export async function takeStarts(
  context: Context,
  queue: ObjectId,
  limit: Limit,
  wanted: number,
): Promise<Allowance> {
  const queues = queueCollection(context);
  const padded = { ...limit, perMs: limit.perMs + Math.min(START_MARGIN_MS, limit.perMs / 10) };
  for (;;) {
    const stored = await queues.findOne({ _id: queue }, { projection: { rate_state: 1 } });
    if (!stored) return { count: 0, waitMs: limit.perMs };
    const state = stored.rate_state;
    const now = context.clock.now().getTime();
    const { grants, ...allowance } = allow(padded, state?.grants ?? [], wanted, now);
    if (allowance.count === 0) return allowance;

    const { modifiedCount } = await queues.updateOne(
      { _id: queue, 'rate_state.version': state?.version ?? null },
      { $set: { rate_state: { version: (state?.version ?? 0) + 1, grants } } },
    );
    if (modifiedCount > 0) return allowance;
  }
}
