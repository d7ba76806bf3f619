import type { Context } from '../database/context.js';
import { createQueue, updateQueue } from '../queues/changes.js';
import { deleteQueue } from '../queues/deletion.js';
import { getQueue } from '../queues/queue.js';
import type { QueueSettings } from '../queues/settings.js';
import { listQueues, summarizeQueue, type QueueSummary } from '../queues/summary.js';

/** The settings of `POST /queues`. Null takes an optional one away. */
export type QueueInput = Omit<QueueSettings, 'rate_limit' | 'breaker'> & {
  /** Such as `'100/1m'`. */
  rate_limit?: QueueSettings['rate_limit'] | string;
  /** Such as `'10/1m'`: the failures in a row, and the cooldown. */
  breaker?: QueueSettings['breaker'] | string;
};

/** A `queue` is a name or an id. */
export class Queues {
  constructor(private readonly context: Context) {}

  list(): Promise<QueueSummary[]> {
    return listQueues(this.context);
  }

  async get(queue: string): Promise<QueueSummary> {
    return summarizeQueue(this.context, await getQueue(this.context, queue));
  }

  async create(settings: QueueInput & { name: string; plugin: string }): Promise<QueueSummary> {
    return summarizeQueue(this.context, await createQueue(this.context, settings));
  }

  async update(queue: string, settings: QueueInput): Promise<QueueSummary> {
    const changed = await updateQueue(this.context, queue, settings);
    return this.get(String(changed.queue._id));
  }

  /** Cancels its queued tasks and lets the running ones finish. */
  async delete(queue: string): Promise<void> {
    await deleteQueue(this.context, queue);
  }
}
