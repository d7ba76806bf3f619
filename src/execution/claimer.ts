import { hostname } from 'node:os';
import type { ObjectId } from 'mongodb';
import { outlastOutage } from '../database/outage.js';
import { takeProbe } from '../queues/breaker.js';
import type { Queue } from '../queues/queue.js';
import { takeStarts } from '../queues/rate-limit.js';
import type { Rules } from '../queues/settings.js';
import { claimTasks, findReady, type ClaimedTask } from '../tasks/claim.js';
import { releaseClaim } from '../tasks/finish.js';
import { countRunning } from '../tasks/running.js';
import { STATUS } from '../tasks/status.js';
import type { NodeParts } from './parts.js';

/** How long after losing tasks to another node we go on keeping out of its way. */
const CONTENDED_FOR_MS = 5000;
const MOST_CANDIDATES = 2000;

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
  /** The queue had no more. */
  isDrained?: boolean;
  /** The rate limit or the breaker allows nothing for this long. */
  waitMs?: number;
}

/** Chooses which of a queue's tasks this node takes, and takes them. */
export class Claimer {
  private contendedUntil = 0;

  constructor(private readonly parts: NodeParts) {}

  async claim(wish: Wish): Promise<Catch> {
    const { queue, count } = wish;
    const rivals =
      performance.now() < this.contendedUntil ? Object.keys(queue.slots ?? {}).sort() : [];
    const lookAhead = Math.max(rivals.length, (wish.sharing?.peers ?? 0) + 1);
    const limit = Math.max(count, Math.min(count * lookAhead, MOST_CANDIDATES));
    const ready = await findReady(this.parts.context, queue, limit);
    if (ready.length === 0) return { tasks: [], isDrained: true };

    const fair = Math.min(count, ready.length, await this.fairCount(wish, ready.length));
    const permit = fair > 0 ? await this.permit(wish, fair) : { count: 0, waitMs: 0 };
    if (permit.count === 0) return { tasks: [], waitMs: permit.waitMs };

    const ids = this.ownFirst(ready, rivals).slice(0, permit.count);
    const tasks = await this.take(wish, ids);
    if (tasks.length < ids.length) this.contendedUntil = performance.now() + CONTENDED_FOR_MS;
    return { tasks, isDrained: ready.length < limit && ids.length === ready.length };
  }

  /** Nodes that all take the first tasks in line would mostly take them from each other. */
  private ownFirst(ready: ObjectId[], rivals: string[]): ObjectId[] {
    const rank = rivals.indexOf(this.parts.lease.id);
    if (rivals.length < 2 || rank < 0) return ready;
    const isOwn = (id: ObjectId): boolean =>
      parseInt(String(id).slice(-4), 16) % rivals.length === rank;
    return [...ready.filter(isOwn), ...ready.filter((id) => !isOwn(id))];
  }

  /** A few long tasks would otherwise all go to the node that hears of them first. */
  private async fairCount({ queue, sharing }: Wish, ready: number): Promise<number> {
    if (!sharing) return ready;
    const running = (await countRunning(this.parts.context, [queue._id])).get(String(queue._id));
    return Math.ceil((ready + (running ?? 0)) / (sharing.peers + 1)) - sharing.busy;
  }

  private async permit(
    { queue, rules }: Wish,
    wanted: number,
  ): Promise<{ count: number; waitMs: number }> {
    const { context } = this.parts;
    let count = wanted;
    if (rules.breaker && queue.breaker_state?.tripped_at) {
      if (!(await takeProbe(context, queue, rules.breaker))) return { count: 0, waitMs: 100 };
      count = 1;
    }
    return rules.rateLimit
      ? takeStarts(context, queue._id, rules.rateLimit, count)
      : { count, waitMs: 0 };
  }

  private async take({ queue, rules, isPerl }: Wish, ids: ObjectId[]): Promise<ClaimedTask[]> {
    const { context, lease, doubts } = this.parts;
    const token = lease.newToken();
    // Disbatch's runner takes only a task that is claimed under the name of its host.
    const holder = isPerl
      ? { node: hostname(), status: STATUS.claimed }
      : { node: context.config.node, status: STATUS.running };
    try {
      return await claimTasks(context, ids, { token, maxAttempts: rules.maxAttempts, ...holder });
    } catch (error) {
      // The write may have happened. Its threads stay taken until it has been undone.
      doubts.add(queue._id, token);
      await outlastOutage(() => releaseClaim(context, queue._id, token));
      throw error;
    }
  }
}
