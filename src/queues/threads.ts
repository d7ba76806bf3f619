import type { Document } from 'mongodb';

export interface ThreadsChange {
  threads?: number | undefined;
  paused?: boolean | undefined;
  /** The balancer's share, or null when it lets go of the queue. */
  balanced?: number | null | undefined;
}

/**
 * Pipeline stages that apply `change` and work out the limit in force. Perl nodes read nothing
 * but `threads`, so that holds 0 during a pause, else the balancer's share, else the operator's.
 */
export function threadsStages({ threads, paused, balanced }: ThreadsChange): Document[] {
  const isPaused = { $eq: ['$paused', true] };
  const isOverridden = { $or: [isPaused, { $isNumber: '$balanced_threads' }] };
  const configured = { $cond: [isOverridden, '$configured_threads', '$threads'] };
  const unpaused = { $ifNull: ['$balanced_threads', '$configured_threads'] };
  const resumes = {
    $and: [{ $in: ['$threads', [0, '0']] }, { $not: [isPaused] }, { $gt: [unpaused, 0] }],
  };
  return [
    {
      $set: {
        configured_threads: threads ?? configured,
        paused,
        balanced_threads: balanced === null ? '$$REMOVE' : balanced,
      },
    },
    {
      $set: {
        threads: { $cond: [isPaused, 0, unpaused] },
        resumed_at: { $cond: [resumes, '$$NOW', '$resumed_at'] },
        configured_threads: { $cond: [isOverridden, '$configured_threads', '$$REMOVE'] },
      },
    },
  ];
}
