import type { ObjectId } from 'mongodb';
import { counted, spanInWords } from '../../common/words.js';
import type { Context } from '../../database/context.js';
import { activityCollection, SPANS } from '../../queues/activity.js';
import { percent, type Measurement } from '../judge.js';
import type { WatchedQueue } from '../queue-facts.js';
import { readingOf } from './queues.js';

interface Ends {
  _id: ObjectId;
  succeeded: number;
  failed: number;
  orphaned: number;
}

/** How the attempts of the last `ms` ended, to the minute, in each queue that is not held. */
async function recentEnds(
  context: Context,
  queues: WatchedQueue[],
  ms: number,
): Promise<(Ends & { queue: WatchedQueue })[]> {
  const since = context.clock.now().getTime() - ms;
  const at = { $gt: new Date(since - SPANS.minute.ms) };
  const groups = await activityCollection(context)
    .aggregate<Ends>([
      { $match: { span: 'minute', at, last_end: { $gte: new Date(since) } } },
      {
        $group: {
          _id: '$queue',
          succeeded: { $sum: '$succeeded' },
          failed: { $sum: '$failed' },
          orphaned: { $sum: '$orphaned' },
        },
      },
    ])
    .toArray();
  const byQueue = new Map(groups.map((ends) => [String(ends._id), ends]));
  return queues.flatMap((queue) => {
    const ends = byQueue.get(queue.summary.id);
    return ends && !queue.isHeld ? { ...ends, queue } : [];
  });
}

export async function measureFailures(
  queues: WatchedQueue[],
  context: Context,
): Promise<Measurement> {
  const { window, min_attempts } = context.config.checks.failures;
  const lately = `in the last ${spanInWords(window)}`;
  const readings = (await recentEnds(context, queues, window))
    .filter(({ succeeded, failed }) => failed > 0 && succeeded + failed >= min_attempts)
    .map(({ queue, succeeded, failed }) => {
      const value = percent(failed, succeeded + failed);
      const words = `failed ${value}% of ${counted(succeeded + failed, 'attempt')} ${lately}`;
      return { ...readingOf(queue, value, words), path: `/queues/${queue.summary.id}/failures` };
    });
  return { unit: '%', readings, calm: `No queue has a high failure rate ${lately}` };
}

export async function measureOrphans(
  queues: WatchedQueue[],
  context: Context,
): Promise<Measurement> {
  const { window } = context.config.checks.orphans;
  const lately = `in the last ${spanInWords(window)}`;
  const readings = (await recentEnds(context, queues, window)).flatMap(({ queue, orphaned }) => {
    // One that has been retried since needs nobody's attention.
    const value = Math.min(orphaned, queue.summary.orphaned);
    if (value === 0) return [];
    const words = `had ${counted(value, 'task')} orphaned ${lately}`;
    const path = `/tasks?queue=${queue.summary.id}&status=orphaned`;
    return { ...readingOf(queue, value, words), path };
  });
  return { unit: '', readings, calm: readings[0]?.message ?? `No task was orphaned ${lately}` };
}
