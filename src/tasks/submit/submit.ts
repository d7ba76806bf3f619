import { z } from 'zod';
import { recordChange } from '../../audit/record.js';
import { messageOf, TooLarge, Unavailable, UserError } from '../../common/errors.js';
import { instant, integer, removable } from '../../common/validate.js';
import type { Context } from '../../database/context.js';
import { isOutage, outlastOutage } from '../../database/outage.js';
import { findPlugin, queueCollection, type Queue } from '../../queues/queue.js';
import { newBatchId, taskId } from '../ids.js';
import { applyParameters } from '../parameters.js';
import { checkValues } from '../params.js';
import type { Params } from '../task.js';
import { insertTasks, type NewTask } from './insert.js';
import { Load, type Chunk } from './load.js';
import { Receipt } from './receipt.js';
import { storedAlready, takeKeys, uniqueKey } from './unique.js';

export const MAX_ROWS = 10_000_000;
const MAX_PRIORITY = 1_000_000;
const INSERTS_IN_FLIGHT = 3;
/** A load that has begun waits this long for an outage to end; a single insert, only briefly. */
const PATIENCE_MS = { large: 600_000, small: 2000 };

const fieldNames = z.preprocess(
  (value) => (typeof value === 'string' ? value.split(',').map((name) => name.trim()) : value),
  z.array(z.string().min(1), { error: 'must be a list of param names' }).max(100),
);

const epochText = (value: unknown): unknown =>
  typeof value === 'string' && /^\d+(\.\d+)?$/.test(value) ? Number(value) : value;

/** What any submission may add to its queue and rows. */
export const submitOptions = z
  .object({
    run_at: removable(z.preprocess(epochText, instant)),
    priority: removable(
      integer(`must be from 0 to ${MAX_PRIORITY}; higher runs first`, 0, MAX_PRIORITY),
    ),
    unique_by: removable(fieldNames),
  })
  .partial();

export interface Row {
  params: Params;
  /** Where it stands in a file, for naming it in an error. */
  line?: number;
}

export interface Submission extends z.output<typeof submitOptions> {
  queue: Queue;
  rows: Iterable<Row> | AsyncIterable<Row>;
  /** The values are cells or form fields, to be read as the types that the plugin declares. */
  fromText?: boolean;
}

async function checkRows(context: Context, submission: Submission, load: Load): Promise<void> {
  const { queue, unique_by, fromText } = submission;
  const declared = findPlugin(context, queue.plugin)?.parameters ?? [];
  for await (const { params, line } of submission.rows) {
    if (load.count >= MAX_ROWS) throw new TooLarge(`a submission holds at most ${MAX_ROWS} tasks`);
    try {
      const { values, bytes } = checkValues(applyParameters(declared, params, fromText));
      const unique_key = unique_by?.length ? uniqueKey(queue._id, unique_by, values) : undefined;
      load.add({ params: values, unique_key }, bytes);
    } catch (error) {
      const where = line === undefined ? `task ${load.count + 1}` : `line ${line}`;
      if (error instanceof UserError) error.message = `${where}: ${error.message}`;
      throw error;
    }
  }
}

async function insertChunk(
  context: Context,
  { queue, run_at, priority, unique_by }: Submission,
  { start, rows }: Chunk,
  receipt: Receipt,
  isRepeat: boolean,
): Promise<void> {
  const { batch } = receipt;
  const shared = {
    queue: queue._id,
    batch,
    run_at: run_at ?? undefined,
    priority: priority || undefined,
  };
  const own = rows.map((row, n): NewTask => ({ _id: taskId(batch, start + n), ...shared, ...row }));
  if (!unique_by?.length) return void (await insertTasks(context, own));

  const tasks = await takeKeys(context, own);
  const redirected = tasks.filter((task, n) => task !== own[n]);
  const existing = new Set(await storedAlready(context, redirected));
  const missing = tasks.filter((task) => !existing.has(task));
  for (const task of await insertTasks(context, missing)) existing.add(task);
  tasks.forEach((task, n) => {
    const hasOwnId = task._id.equals(own[n]?._id);
    // After an outage, a task found under this row's own id is what the earlier try stored.
    if (existing.has(task) && !(hasOwnId && isRepeat)) receipt.noteDuplicate(start + n);
    else if (!hasOwnId) receipt.noteEarlierId(start + n, task._id);
  });
}

async function insertLoad(context: Context, submission: Submission, load: Load): Promise<Receipt> {
  const receipt = new Receipt(newBatchId(context.clock.now()), load.count);
  const patienceMs = load.isLarge ? PATIENCE_MS.large : PATIENCE_MS.small;
  const chunks = load.chunks();
  const insertRest = async (): Promise<void> => {
    for (const chunk of chunks) {
      await outlastOutage(
        (isRepeat) => insertChunk(context, submission, chunk, receipt, isRepeat),
        patienceMs,
      );
    }
  };
  // Of rows that share a key the first must win, so those go in order.
  const isParallel = load.isLarge && !submission.unique_by?.length;
  const lanes = Array.from({ length: isParallel ? INSERTS_IN_FLIGHT : 1 }, insertRest);
  const failure = (await Promise.allSettled(lanes)).find((lane) => lane.status === 'rejected');
  if (!failure) return receipt;
  if (!isOutage(failure.reason)) throw failure.reason;

  const batch = receipt.batch.toHexString();
  const advice = `some tasks may have been queued; see /tasks?batch=${batch}`;
  throw new Unavailable(`the database went away (${messageOf(failure.reason)}): ${advice}`, {
    batch,
  });
}

async function notePriorities(context: Context, { _id }: Queue): Promise<void> {
  await queueCollection(context).updateOne({ _id }, { $set: { has_priorities: true } });
  context.signals.send('queues');
}

/** Makes one task per row. Every row is checked before the first is stored. */
export async function submitTasks(context: Context, submission: Submission): Promise<Receipt> {
  const { queue, rows, fromText, ...options } = submission;
  const { caller } = context;
  const load = new Load();
  try {
    await checkRows(context, submission, load);
    if (options.priority && !queue.has_priorities) await notePriorities(context, queue);
    if (caller?.hasLeft) throw new Unavailable('the request was given up; nothing was queued');
    if (caller) caller.mustWait = load.isLarge;

    const receipt = await insertLoad(context, submission, load);
    const { batch, created, duplicates } = receipt;
    const after = { batch, created, duplicates, ...options };
    const change = { action: 'tasks.submit', subject: String(queue.name), after };
    if (created > 0) await recordChange(context, change);
    return receipt;
  } finally {
    load.close();
  }
}
