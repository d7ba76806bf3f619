import { sum } from '../../common/collections.js';
import { ageMs } from '../../common/time.js';
import { counted, spanInWords } from '../../common/words.js';
import { seconds, type Measurement, type Reading } from '../judge.js';
import type { WatchedQueue } from '../queue-facts.js';

/** How long the tripped breaker of a queue with no work is reported. */
const EMPTY_BREAKER_SECONDS = 3600;

export function readingOf({ summary }: WatchedQueue, value: number, words: string): Reading {
  return { value, message: `${summary.name} ${words}`, path: `/queues/${summary.id}` };
}

/** A limit that holds tasks back is no stall, and a tripped breaker has a check of its own. */
function isStalled({ why, summary }: WatchedQueue): boolean {
  return why ? why.blocks && why.code !== 'breaker' : summary.running === 0;
}

export function measureStalled(queues: WatchedQueue[]): Measurement {
  const readings = queues.flatMap((queue) => {
    const { waitMs, stillMs, why } = queue;
    if (waitMs === undefined || !isStalled(queue)) return [];
    const ms = Math.min(waitMs, stillMs);
    const cause = why ? `: ${why.sentence.replace(/\.$/, '')}` : '';
    const words = `has work and has not moved for ${spanInWords(ms)}${cause}`;
    // A queue that was never given threads may be being loaded for later.
    return { ...readingOf(queue, seconds(ms), words), isMinor: why?.code === 'no_threads' };
  });
  return { unit: 's', readings, calm: 'No queue is stalled' };
}

export function measureStuck(queues: WatchedQueue[]): Measurement {
  const readings = queues
    .filter(({ isHeld, inHand, stillMs }) => !isHeld && inHand && Number.isFinite(stillMs))
    .map((queue) => {
      const running = counted(queue.summary.running, 'running task');
      const words = `has ${running}, and none has started or ended for ${spanInWords(queue.stillMs)}`;
      return readingOf(queue, seconds(queue.stillMs), words);
    });
  return { unit: 's', readings, calm: 'No queue is stuck on its running tasks' };
}

export function measureWait(queues: WatchedQueue[]): Measurement {
  const readings = queues.flatMap((queue) => {
    if (queue.waitMs === undefined) return [];
    const words = `has a task that has waited ${spanInWords(queue.waitMs)}`;
    return readingOf(queue, seconds(queue.waitMs), words);
  });
  const longestMs = Math.max(0, ...queues.map(({ waitMs }) => waitMs ?? 0));
  const calm = longestMs > 0 ? `The longest wait is ${spanInWords(longestMs)}` : 'No task waits';
  return { unit: 's', readings, calm };
}

export function measureBacklog(queues: WatchedQueue[]): Measurement {
  const value = sum(queues.map(({ summary }) => summary.queued));
  const message = `${counted(value, 'task')} queued`;
  return { unit: '', readings: [{ value, message, path: '/queues' }], calm: message };
}

export function measureBreakers(queues: WatchedQueue[]): Measurement {
  const readings = queues
    .filter(({ isHeld, summary }) => !isHeld && summary.tripped_at)
    .map((queue) => {
      const { tripped_at, queued } = queue.summary;
      const ms = ageMs(tripped_at, queue.now);
      const words = `was stopped by its breaker ${spanInWords(ms)} ago`;
      // With no task to try it stays tripped, but holds nothing up.
      return { ...readingOf(queue, seconds(ms), words), isMinor: queued === 0 };
    })
    .filter(({ value, isMinor }) => !isMinor || value < EMPTY_BREAKER_SECONDS);
  return { unit: 's', readings, calm: readings[0]?.message ?? 'No breaker is tripped' };
}
