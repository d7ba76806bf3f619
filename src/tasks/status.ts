/** Disbatch's numbers. A plugin may report any number above `failed`, which is a failure too. */
export const STATUS = {
  orphaned: -6,
  cancelled: -5,
  waiting: -4,
  queued: -2,
  claimed: -1,
  running: 0,
  succeeded: 1,
  failed: 2,
} as const;

export type StatusWord = keyof typeof STATUS;

export const STATUS_WORDS = Object.keys(STATUS) as StatusWord[];

/** The statuses of a task that holds a thread. */
export const IN_HAND = [STATUS.claimed, STATUS.running];

const WORDS = new Map<unknown, StatusWord>(STATUS_WORDS.map((word) => [STATUS[word], word]));

export function statusWord(status: unknown): StatusWord | 'unknown' {
  if (typeof status === 'number' && status >= STATUS.failed) return 'failed';
  return WORDS.get(status) ?? 'unknown';
}

/** The statuses that counts and searches tell apart. */
export const STATES = [
  'queued',
  'waiting',
  'running',
  'succeeded',
  'failed',
  'orphaned',
  'cancelled',
] as const;
export type State = (typeof STATES)[number];

/** A claimed task counts as running. */
export function stateOf(status: unknown): State | 'unknown' {
  const word = statusWord(status);
  return word === 'claimed' ? 'running' : word;
}

/** Every change of status, by the statuses that it may start from. */
const TRANSITIONS = {
  promote: ['waiting'],
  claim: ['queued'],
  /** Also for giving back a task that never started, and for a reaped one. */
  finish: ['claimed', 'running'],
  /** A node that was taken for dead may still bring the result. */
  finishLate: ['orphaned'],
  cancel: ['waiting', 'queued', 'claimed', 'running'],
  retry: ['failed', 'cancelled', 'orphaned'],
  delete: ['waiting', 'queued', 'succeeded', 'failed', 'cancelled', 'orphaned', 'unknown'],
} as const satisfies Record<string, (StatusWord | 'unknown')[]>;

export type Transition = keyof typeof TRANSITIONS;

export function allows(transition: Transition, status: unknown): boolean {
  return (TRANSITIONS[transition] as readonly string[]).includes(statusWord(status));
}

/** The precondition for a write that makes `transition`. */
export function startingFrom(transition: 'promote' | 'claim' | 'finish' | 'finishLate'): {
  status: { $in: number[] };
} {
  return { status: { $in: TRANSITIONS[transition].map((word) => STATUS[word]) } };
}

export function hasEnded(status: unknown): boolean {
  return statusWord(status) !== 'unknown' && !allows('cancel', status);
}
