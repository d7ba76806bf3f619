import { Conflict, messageOf, UserError } from '../../common/errors.js';
import type { Context } from '../../database/context.js';
import { outlastOutage } from '../../database/outage.js';
import { pluginParameters, type Queue } from '../../queues/queue.js';
import type { Receipt } from '../submit/receipt.js';
import { checkRows } from '../submit/rows.js';
import { submitTasks } from '../submit/submit.js';
import type { Params } from '../task.js';
import { batchCollection, earlierLoads } from './batches.js';
import { factsOf, type RowFile } from './file.js';
import { openFile, type FileOptions, type OpenFile } from './read.js';

const REPORT_EVERY_MS = 1000;
const PATIENCE_MS = 10_000;
const PREVIEW_ROWS = 10;
const NO_ROWS = 'the file has no rows to make tasks of';

export interface FileRequest {
  queue: Queue;
  file: RowFile;
  options: FileOptions;
  /** Called when every row has passed, before the first is stored. It may still refuse. */
  onChecked?: (receipt: Receipt) => Promise<void>;
  /** Called when the batch can be followed. */
  onStarted?: (receipt: Receipt) => void;
}

export interface FileReceipt extends Pick<OpenFile, 'read_as'> {
  receipt: Receipt;
  /** The ids of earlier batches from the same file. */
  loaded_before: string[];
}

function open(context: Context, { queue, file, options }: FileRequest): Promise<OpenFile> {
  return openFile(file, options, pluginParameters(context, queue.plugin));
}

/** Notes how far a load has got, and answers whether someone has cancelled it. */
async function report(context: Context, receipt: Receipt, error?: string): Promise<boolean> {
  const { batch, rowsDone, duplicates } = receipt;
  const update = {
    $max: { rows_done: rowsDone, duplicates },
    $set: { updated_at: context.clock.now(), error },
  };
  try {
    const record = await outlastOutage(
      () => batchCollection(context).findOneAndUpdate({ _id: batch }, update),
      PATIENCE_MS,
    );
    return record?.cancel_requested === true;
  } catch (cause) {
    context.log.warn(`cannot note the progress of batch ${String(batch)}: ${messageOf(cause)}`);
    return false;
  }
}

/** Makes a task of each row of a file, and keeps a record by which the batch can be followed. */
export async function loadFile(context: Context, request: FileRequest): Promise<FileReceipt> {
  const { queue, file } = request;
  const { charset, delimiter, header_line, ...options } = request.options;
  const { read_as, rows } = await open(context, request);
  const loaded_before = (await earlierLoads(context, file)).map(({ _id }) => String(_id));
  let started: Receipt | undefined;
  const cancellation = new AbortController();
  const follow = async (): Promise<void> => {
    if (started && (await report(context, started))) cancellation.abort();
  };
  const timer = setInterval(() => void follow(), REPORT_EVERY_MS);

  const onChecked = async (receipt: Receipt): Promise<void> => {
    if (receipt.rows === 0) throw new UserError(NO_ROWS);
    await request.onChecked?.(receipt);
    await batchCollection(context).insertOne({
      _id: receipt.batch,
      queue: queue._id,
      file: factsOf(file),
      sha256: file.sha256,
      by: context.actor?.name,
      rows: receipt.rows,
      rows_done: 0,
      duplicates: 0,
      updated_at: context.clock.now(),
    });
    started = receipt;
    request.onStarted?.(receipt);
  };
  try {
    const { signal } = cancellation;
    const receipt = await submitTasks(context, { queue, rows, onChecked, signal, ...options });
    if (receipt.rowsDone < receipt.rows) {
      const done = `${receipt.rowsDone} of ${receipt.rows} rows`;
      throw new Conflict(`the batch was cancelled after ${done}`, { batch: String(receipt.batch) });
    }
    await report(context, receipt);
    return { receipt, read_as, loaded_before };
  } catch (error) {
    if (started) await report(context, started, messageOf(error));
    throw error;
  } finally {
    clearInterval(timer);
  }
}

export interface Preview extends Partial<Pick<OpenFile, 'read_as'>> {
  first_rows: { line?: number | undefined; params: Params }[];
  /** If it is not among those. A spreadsheet may end with a note. */
  last_row?: Preview['first_rows'][number];
  /** How many there are, if all are good. */
  rows?: number;
  /** Why the file would be refused. */
  problem?: string;
}

/** Checks a whole file as a load would, and stores nothing. */
export async function previewFile(context: Context, request: FileRequest): Promise<Preview> {
  const { queue, options } = request;
  const preview: Preview = { first_rows: [] };
  try {
    const { read_as, rows } = await open(context, request);
    preview.read_as = read_as;
    const source = { queue, rows, unique_by: options.unique_by };
    const count = await checkRows(context, source, ({ params }, _bytes, line) => {
      if (preview.first_rows.length < PREVIEW_ROWS) preview.first_rows.push({ line, params });
      else preview.last_row = { line, params };
    });
    return count > 0 ? { ...preview, rows: count } : { ...preview, problem: NO_ROWS };
  } catch (error) {
    if (!(error instanceof UserError) || error.status >= 500) throw error;
    return { ...preview, last_row: undefined, problem: error.message };
  }
}
