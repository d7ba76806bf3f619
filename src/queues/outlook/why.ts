import { ObjectId } from 'mongodb';
import { ageMs, MINUTE, SECOND } from '../../common/time.js';
import { counted, roughSpan, spanInWords, utcInWords } from '../../common/words.js';
import type { Context } from '../../database/context.js';
import { statusWord } from '../../tasks/status.js';
import { attemptOf, type Task } from '../../tasks/task.js';
import { queueCollection } from '../queue.js';
import { allow } from '../rate-limit.js';
import { rulesOf } from '../settings.js';
import { gatherFacts, type Facts } from './facts.js';
import type { Fix, Reason } from './reason.js';
import { heldBySilent, nodesFull, noNode } from './why-nodes.js';

/** Few enough to be gentle on whatever the tasks talk to. */
export const PROPOSED_THREADS = 5;
const LONG_TASK_MS = MINUTE;
const OPEN_BALANCE: Fix = { label: 'Open the balance', path: '/balance' };

function change({ summary }: Facts, label: string, fields: Fix['fields']): Fix {
  return { label, path: `/queues/${summary.id}`, fields };
}

function openSettings({ summary }: Facts, label: string): Fix {
  return { label, path: `/queues/${summary.id}?tab=settings` };
}

function timeUntil(time: Date, now: Date): string {
  return roughSpan(time.getTime() - now.getTime());
}

function paused(facts: Facts): Reason | undefined {
  if (!facts.summary.paused) return undefined;
  const fix = change(facts, 'Resume', { paused: false });
  return { code: 'paused', sentence: 'The queue is paused.', blocks: true, fix };
}

function noThreads(facts: Facts): Reason | undefined {
  if (facts.summary.threads) return undefined;
  if (facts.summary.balanced) {
    const sentence = 'The balancer gives the queue no threads just now.';
    return { code: 'balancer', sentence, blocks: true, fix: OPEN_BALANCE };
  }
  const fix = change(facts, `Give it ${PROPOSED_THREADS} threads`, { threads: PROPOSED_THREADS });
  return { code: 'no_threads', sentence: 'The queue has no threads.', blocks: true, fix };
}

function breakerTripped({ queue, summary, now }: Facts): Reason | undefined {
  const { breaker } = rulesOf(queue);
  if (!breaker || !summary.tripped_at) return undefined;
  const probe = timeUntil(queue.breaker_state?.probe_at ?? now, now);
  const fields = { action: 'probe', queue: summary.id };
  return {
    code: 'breaker',
    sentence: `The breaker tripped after ${counted(breaker.failures, 'failure')} in a row, and tries one task in ${probe}.`,
    blocks: true,
    fix: { label: 'Try one now', path: '/queue-actions', fields },
  };
}

function notDue({ summary, nextDue, now }: Facts): Reason | undefined {
  if (summary.queued > summary.waiting) return undefined;
  const when = nextDue ? `for another ${timeUntil(nextDue, now)}` : 'yet';
  const fix = { label: 'See them', path: `/tasks?queue=${summary.id}&status=waiting` };
  return { code: 'not_due', sentence: `No task is due ${when}.`, blocks: false, fix };
}

function threadsBusy(facts: Facts): Reason | undefined {
  const { summary, inHand, now } = facts;
  const threads = summary.threads ?? 0;
  if (summary.running < threads) return undefined;
  const all = threads === 1 ? 'The one thread' : `All ${counted(threads, 'thread')}`;
  const whose = summary.balanced ? 'that the balancer allows' : 'of the queue';
  const subject = `${all} ${whose} ${threads === 1 ? 'is' : 'are'}`;
  const fix = summary.balanced ? OPEN_BALANCE : openSettings(facts, 'Add threads');

  const shortestMs = ageMs(inHand?.latest, now);
  if (!inHand || shortestMs < LONG_TASK_MS) {
    return { code: 'threads_busy', sentence: `${subject} in use.`, blocks: false, fix };
  }
  return {
    code: 'long_tasks',
    sentence: `${subject} held by long tasks: none has started for ${roughSpan(shortestMs)}.`,
    blocks: false,
    fix,
    tasks: inHand.longest.map(({ id, started }) => ({
      id: String(id),
      running_ms: ageMs(started, now),
    })),
  };
}

function rateLimited(facts: Facts): Reason | undefined {
  const { queue, now } = facts;
  const limit = rulesOf(queue).rateLimit;
  // Asked of a moment ago, so that the answer does not flicker between one grant and the next.
  const moment = now.getTime() - SECOND;
  if (!limit || allow(limit, queue.rate_state?.grants ?? [], 1, moment).count > 0) return undefined;
  return {
    code: 'rate_limit',
    sentence: `The queue is at its rate limit of ${counted(limit.count, 'task')} in ${spanInWords(limit.perMs)}.`,
    blocks: false,
    fix: openSettings(facts, 'Change the limit'),
  };
}

/** What stops everything comes before what only slows it. */
const CHECKS = [
  paused,
  noThreads,
  noNode,
  breakerTripped,
  notDue,
  heldBySilent,
  threadsBusy,
  rateLimited,
  nodesFull,
];

/** Why a queue's queued tasks are not running. Null if it has none, or nothing holds them back. */
export function whyQueueWaits(facts: Facts): Reason | null {
  if (facts.summary.queued === 0) return null;
  for (const check of CHECKS) {
    const reason = check(facts);
    if (reason) return reason;
  }
  return null;
}

/** Why a queued or waiting task is not running. Null for a task of any other status. */
export async function whyWaiting(
  context: Context,
  task: Pick<Task, 'queue' | 'status' | 'run_at' | 'attempt'>,
): Promise<Reason | null> {
  const status = statusWord(task.status);
  if (status !== 'queued' && status !== 'waiting') return null;
  const now = context.clock.now();
  if (status === 'waiting' && task.run_at instanceof Date && task.run_at > now) {
    const subject = attemptOf(task) > 1 ? `Attempt ${attemptOf(task)}` : 'The task';
    const instant = utcInWords(task.run_at);
    const sentence = `${subject} is not due until ${instant}, in ${timeUntil(task.run_at, now)}.`;
    return { code: 'not_due', sentence, blocks: false };
  }

  const queue =
    task.queue instanceof ObjectId && (await queueCollection(context).findOne({ _id: task.queue }));
  if (!queue) return { code: 'no_queue', sentence: 'Its queue does not exist.', blocks: true };
  const [facts] = (await gatherFacts(context, [queue])) as [Facts];
  // This task is due, even if the counters have yet to hear of it.
  facts.summary.queued = Math.max(facts.summary.queued, facts.summary.waiting + 1);
  const sentence = 'Nothing holds the queue back: the task starts when its turn comes.';
  return whyQueueWaits(facts) ?? { code: 'in_line', sentence, blocks: false };
}
