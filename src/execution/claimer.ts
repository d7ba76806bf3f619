import { takeProbe } from '../queues/breaker.js';
import type { Queue } from '../queues/queue.js';
import { takeStarts, type Allowance } from '../queues/rate-limit.js';
import type { Rules } from '../queues/settings.js';
import type { ClaimedTask } from '../tasks/claim.js';
import { countRunning } from '../tasks/running.js';
import type { Line } from './line.js';
import type { NodeParts } from './parts.js';

/** After losing a probe to another node, by when the queue shows the time of the next one. */
const LOST_PROBE_MS = 100;

export interface Wish {
  queue: Queue;
  rules: Rules;
  count: number;
  isPerl: boolean;
  /** Work has just arrived: this many other nodes are on their way, and we run `busy` tasks. */
  sharing?: { peers: number; busy: number } | undefined;
}

export interface Catch {
  tasks: ClaimedTask[];
  /** Present if tasks were there but not for us: how long a limit holds, or 0 for others' share. */
  waitMs?: number;
}

/** A few long tasks would otherwise all go to the node that hears of them first. */
async function fairCount(
  { context }: NodeParts,
  { queue, sharing }: Wish,
  ready: number,
): Promise<number> {
  if (!sharing) return ready;
  const running = (await countRunning(context, [queue._id])).get(String(queue._id)) ?? 0;
  return Math.ceil((ready + running) / (sharing.peers + 1)) - sharing.busy;
}

async function permit(
  { context }: NodeParts,
  { queue, rules }: Wish,
  wanted: number,
): Promise<Allowance> {
  if (wanted <= 0) return { count: 0, waitMs: 0 };
  const breaker = queue.breaker_state?.tripped_at && rules.breaker;
  if (breaker && !(await takeProbe(context, queue, breaker))) {
    return { count: 0, waitMs: LOST_PROBE_MS };
  }
  const count = breaker ? 1 : wanted;
  if (!rules.rateLimit) return { count, waitMs: 0 };
  return takeStarts(context, queue._id, rules.rateLimit, count);
}

/** Claims as many of the tasks next in `line` as fairness, the breaker and the rate limit allow. */
export async function claimNext(parts: NodeParts, line: Line, wish: Wish): Promise<Catch> {
  const { queue, rules, isPerl } = wish;
  const lease = parts.lease.id;
  await line.fill(queue, wish.count, lease);
  if (line.length === 0) return { tasks: [] };

  const wanted = Math.min(wish.count, line.length, await fairCount(parts, wish, line.length));
  const { count, waitMs } = await permit(parts, wish, wanted);
  if (count === 0) return { tasks: [], waitMs };

  const ids = line.take(count);
  const tasks = await parts.claims.take(ids, { maxAttempts: rules.maxAttempts, isPerl });
  if (tasks.length < ids.length) line.noteContention();
  if (parts.lease.id === lease) return { tasks };

  // The threads for these tasks, and maybe the tasks too, went with the old lease.
  await parts.claims.giveBack(tasks);
  return { tasks: [] };
}
