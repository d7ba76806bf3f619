import type { ObjectId } from 'mongodb';
import type { Context } from '../database/context.js';
import type { Queue } from '../queues/queue.js';
import { findReady } from '../tasks/claim.js';

/** Reading ahead spares most claims a query. */
const READ_AHEAD = 300;
const MOST_READ = 3000;
const FRESH_FOR_MS = 10_000;
/** How long after losing tasks to another node we go on keeping out of its way. */
const CONTENDED_FOR_MS = 10_000;

/** The ids of the tasks that are next in a queue, as far as this node knows. */
export class Line {
  private ids: ObjectId[] = [];
  private readAt = -Infinity;
  /** Where the latest read stopped, if there were more. */
  private last?: ObjectId | undefined;
  private sawEnd = false;
  private contendedUntil = 0;

  constructor(private readonly context: Context) {}

  get length(): number {
    return this.ids.length;
  }

  /** The queue had no more tasks than those that have been taken. */
  get isDrained(): boolean {
    return this.sawEnd && this.ids.length === 0;
  }

  /** Other tasks may be first now. */
  forget(): void {
    this.readAt = -Infinity;
  }

  noteContention(): void {
    if (performance.now() >= this.contendedUntil) this.forget();
    this.contendedUntil = performance.now() + CONTENDED_FOR_MS;
  }

  /** Makes sure that it holds `count` ids, if the queue has that many. */
  async fill(queue: Queue, count: number, lease: string): Promise<void> {
    const now = performance.now();
    const isFresh = now - this.readAt < FRESH_FOR_MS;
    if (isFresh && this.ids.length >= count) return;
    const rivals = now < this.contendedUntil ? Object.keys(queue.slots ?? {}).sort() : [];
    const limit = Math.min(Math.max(count, READ_AHEAD) * (rivals.length || 1), MOST_READ);
    const read = async (after?: ObjectId): Promise<void> => {
      const ready = await findReady(this.context, queue, limit, after);
      const ours = partOf(ready, rivals.indexOf(lease), rivals.length, count);
      this.ids.push(...ours);
      this.last = ready.length === limit ? ready.at(-1) : undefined;
      this.sawEnd = !after && !this.last && ours.length === ready.length;
    };

    // A read from the front steps over the index entries of all the tasks that have just left.
    if (isFresh && this.last && !queue.has_priorities) await read(this.last);
    if (isFresh && this.ids.length >= count) return;
    this.readAt = now;
    this.ids = [];
    this.last = undefined;
    await read();
  }

  take(count: number): ObjectId[] {
    return this.ids.splice(0, count);
  }
}

/**
 * Nodes that all took the first tasks in line would mostly take them from each other, so each
 * takes every nth. One that is short of `count` makes that up from the far end of the others'.
 */
function partOf(ready: ObjectId[], rank: number, parts: number, count: number): ObjectId[] {
  if (parts < 2 || rank < 0) return ready;
  const isOwn = (id: ObjectId): boolean => parseInt(String(id).slice(-4), 16) % parts === rank;
  const own = ready.filter(isOwn);
  if (own.length >= count) return own;
  return [...own, ...ready.filter((id) => !isOwn(id)).slice(own.length - count)];
}
