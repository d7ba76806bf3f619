import type { Document } from 'mongodb';
import { MAX_ATTEMPTS } from '../queues/settings.js';
import { STATUS } from './status.js';

const KEPT = ['status', 'node', 'claim', 'started', 'mtime', 'stdout', 'stderr', 'error'];
const CLEARED = [
  'claim',
  'started',
  'complete',
  'error',
  'cause',
  'output',
  'progress',
  'max_attempts',
  'cancel_requested',
];

export interface Requeue {
  now: Date;
  /** Absent for at once. */
  runAt?: Date | undefined;
  spendsAttempt: boolean;
}

export function requeuedStatus({ runAt }: Requeue): number {
  return runAt ? STATUS.waiting : STATUS.queued;
}

/** Pipeline stages that move the task's attempt to its history and queue it again. */
export function requeueStages(requeue: Requeue): Document[] {
  const hasRun = { $eq: [{ $type: '$node' }, 'string'] };
  const attempt = { $cond: [{ $isNumber: '$attempt' }, '$attempt', 1] };
  const earlier = { $cond: [{ $isArray: '$attempts' }, '$attempts', []] };
  const entry = { attempt, ...Object.fromEntries(KEPT.map((field) => [field, `$${field}`])) };
  const history = { $slice: [{ $concatArrays: [earlier, [entry]] }, -MAX_ATTEMPTS] };
  const next = { $add: [attempt, requeue.spendsAttempt ? 1 : 0] };
  return [
    {
      $set: {
        attempts: { $cond: [hasRun, history, '$attempts'] },
        attempt: { $cond: [hasRun, next, '$attempt'] },
        status: requeuedStatus(requeue),
        run_at: requeue.runAt ?? '$$REMOVE',
        mtime: requeue.now,
        node: null,
        stdout: null,
        stderr: null,
      },
    },
    { $unset: CLEARED },
  ];
}
