import { hostname } from 'node:os';
import type { ObjectId } from 'mongodb';
import { Batcher } from '../common/batcher.js';
import type { Context } from '../database/context.js';
import { outlastOutage } from '../database/outage.js';
import { claimTasks, type ClaimedTask } from '../tasks/claim.js';
import { releaseClaim } from '../tasks/finish.js';
import { STATUS } from '../tasks/status.js';
import type { OwnLease } from './lease.js';

export const LARGEST_CLAIM = 500;
/** How many polls a write may spend in a network or a frozen server and still be caught. */
const DOUBT_CHECKS = 100;
const MOST_DOUBTS = 100;

/** Tasks with the same terms can share a write, whatever their queues. */
export interface Terms {
  maxAttempts: number;
  isPerl: boolean;
}

type Won = Map<string, ClaimedTask>;

/** Makes the claims of all of a node's queues in as few writes as it can. */
export class Claims {
  private readonly batchers = new Map<string, Batcher<ObjectId[], Won>>();
  /** Claims that failed on their way. One may yet arrive, and take tasks that nobody then runs. */
  private doubts: { ids: ObjectId[]; token: string; checksLeft: number }[] = [];

  constructor(
    private readonly context: Context,
    private readonly lease: OwnLease,
  ) {}

  /** Takes those of `ids` that are still queued, and answers them in the same order. */
  async take(ids: ObjectId[], terms: Terms): Promise<ClaimedTask[]> {
    const won = await this.batcherFor(terms).add(ids);
    return ids.flatMap((id) => won.get(String(id)) ?? []);
  }

  /** For tasks from one `take` that will not be started. */
  async giveBack(tasks: ClaimedTask[]): Promise<void> {
    const ids = tasks.map(({ _id }) => _id);
    const token = tasks[0]?.claim;
    if (token) await outlastOutage(() => releaseClaim(this.context, ids, token));
  }

  async checkDoubts(): Promise<void> {
    for (const doubt of this.doubts) {
      await releaseClaim(this.context, doubt.ids, doubt.token);
      doubt.checksLeft -= 1;
    }
    this.doubts = this.doubts.filter(({ checksLeft }) => checksLeft > 0);
  }

  private batcherFor(terms: Terms): Batcher<ObjectId[], Won> {
    const key = `${terms.maxAttempts} ${terms.isPerl}`;
    const batcher =
      this.batchers.get(key) ??
      new Batcher((lists: ObjectId[][]) => this.write(lists.flat(), terms), {
        maxWeight: LARGEST_CLAIM,
        weightOf: (ids) => ids.length,
      });
    this.batchers.set(key, batcher);
    return batcher;
  }

  private async write(ids: ObjectId[], { maxAttempts, isPerl }: Terms): Promise<Won> {
    const { context } = this;
    const token = this.lease.newToken();
    // Disbatch's runner takes only a task that is claimed under the name of its host.
    const holder = isPerl
      ? { node: hostname(), status: STATUS.claimed }
      : { node: context.config.node, status: STATUS.running };
    try {
      const tasks = await claimTasks(context, ids, { token, maxAttempts, ...holder });
      return new Map(tasks.map((task) => [String(task._id), task]));
    } catch (error) {
      // The write may have happened. Its threads stay taken until it has been undone.
      this.doubts = [...this.doubts, { ids, token, checksLeft: DOUBT_CHECKS }].slice(-MOST_DOUBTS);
      await outlastOutage(() => releaseClaim(context, ids, token));
      throw error;
    }
  }
}
