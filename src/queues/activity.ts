import type { AnyBulkWriteOperation, Collection, ObjectId, UpdateFilter } from 'mongodb';
import { Batcher } from '../common/batcher.js';
import { groupBy, sum } from '../common/collections.js';
import { messageOf } from '../common/errors.js';
import { DAY, HOUR, MINUTE } from '../common/time.js';
import { perConnection, type Context } from '../database/context.js';
import { PREFIX, UNJOURNALED } from '../database/database.js';

/** `total` is one document per queue, whose numbers never fall. */
export const SPANS = {
  minute: { ms: MINUTE, keptMs: 2 * DAY },
  hour: { ms: HOUR, keptMs: 35 * DAY },
  total: undefined,
};
export type Span = keyof typeof SPANS;

/** All but `submitted` count attempts that ended, retried or not. `deferred` is "try later". */
export const MEASURES = [
  'submitted',
  'succeeded',
  'failed',
  'orphaned',
  'cancelled',
  'deferred',
  'duration_ms',
] as const;
export type Measures = Partial<Record<(typeof MEASURES)[number], number>>;

/** What happened in a queue during the span that starts `at`. A quiet span has no document. */
export interface Activity extends Measures {
  _id: string;
  queue: ObjectId;
  span: Span;
  at: Date;
  /** When the span's first and last attempts ended. */
  first_end?: Date;
  last_end?: Date;
  /** Tasks still to run, at the span's latest sample. */
  backlog?: number;
  expires?: Date;
}

interface Event extends Measures {
  queue: ObjectId;
  at: Date;
}

export function activityCollection({ db }: Context): Collection<Activity> {
  return db.collection(`${PREFIX}activity`);
}

/** Writes that apply `update` to each span of the queue that holds `time`. */
export function activityWrites(
  queue: ObjectId,
  time: Date,
  update: UpdateFilter<Activity>,
): AnyBulkWriteOperation<Activity>[] {
  return Object.entries(SPANS).map(([span, size]) => {
    const start = size ? time.getTime() - (time.getTime() % size.ms) : 0;
    const expires = size && new Date(start + size.keptMs);
    const $setOnInsert = { queue, span: span as Span, at: new Date(start), expires };
    const filter = { _id: `${String(queue)}:${span}:${start}` };
    return { updateOne: { filter, update: { ...update, $setOnInsert }, upsert: true } };
  });
}

function eventWrites(events: [Event, ...Event[]]): AnyBulkWriteOperation<Activity>[] {
  const totals = MEASURES.map((name) => [name, sum(events.map((event) => event[name] ?? 0))]);
  const ends = events.filter(({ submitted }) => submitted === undefined);
  return activityWrites(events[0].queue, events[0].at, {
    $inc: Object.fromEntries(totals) as Measures,
    $min: { first_end: ends[0]?.at },
    $max: { last_end: ends.at(-1)?.at },
  });
}

const writer = perConnection((context) => {
  const write = async (events: Event[]): Promise<void> => {
    const minuteOf = ({ queue, at }: Event): string =>
      `${String(queue)}:${Math.floor(at.getTime() / SPANS.minute.ms)}`;
    const writes = groupBy(events, minuteOf).flatMap(eventWrites);
    await activityCollection(context)
      .bulkWrite(writes, UNJOURNALED)
      .catch((error) => context.log.warn(`the charts miss some activity: ${messageOf(error)}`));
  };
  const batcher = new Batcher(write, { delayMs: 1000, longestDelayMs: 5000 });
  context.db.beforeClose(() => batcher.flush());
  return batcher;
});

/** Adds to the roll-ups behind charts, rates and metrics. They are written within seconds. */
export function recordActivity(context: Context, queue: ObjectId, measures: Measures): void {
  void writer(context).add({ queue, at: context.clock.now(), ...measures });
}
