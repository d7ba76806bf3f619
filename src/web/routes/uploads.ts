import { z } from 'zod';
import { UserError } from '../../common/errors.js';
import { allQueues } from '../../queues/queue.js';
import { earlierLoads } from '../../tasks/files/batches.js';
import { factsOf } from '../../tasks/files/file.js';
import { previewFile, type Preview } from '../../tasks/files/load.js';
import {
  discardUpload,
  getUpload,
  keepUpload,
  LoadedAlready,
  loadUpload,
  withUploadedFile,
  type Upload,
} from '../../tasks/files/uploads.js';
import type { Call, Reply, Route } from '../route.js';
import { batchReply, fileReply, presentBatches } from '../submissions/batches.js';
import { FILE_TYPES, withSentFile } from '../submissions/file-body.js';
import { fileRequestSchema, readFileRequest } from '../submissions/file-request.js';
import { submitPage } from '../submissions/form.js';
import { noticeOf, receiptReply, receiptSchema } from '../submissions/reply.js';
import { query } from '../templates/text.js';

/** A browser waits for the load of this many rows; it watches a longer one on the batch's page. */
const FEW_ROWS = 1000;
const SHOWN_COLUMNS = 30;

const rowReply = z.object({ line: z.int(), params: z.looseObject({}) });

const previewReply = z.object({
  id: z.string(),
  file: fileReply,
  read_as: receiptSchema.shape.read_as,
  first_rows: z.array(rowReply),
  last_row: rowReply.optional(),
  rows: z.int().optional(),
  problem: z.string().optional(),
  loaded_before: z.array(batchReply),
});

function receive(call: Call): Promise<Reply> {
  return withSentFile(call, async (file) => {
    await readFileRequest(call.context, call.params);
    if (file.bytes === 0) throw new UserError(file.name ? 'the file is empty' : 'choose a file');
    const id = String((await keepUpload(call.context, file))._id);
    const redirect = `/uploads/${id}${query(call.params)}`;
    return { json: { id, preview: call.req.baseUrl + redirect }, redirect };
  });
}

async function previewOf({ context, params }: Call, upload: Upload): Promise<Preview> {
  try {
    const request = await readFileRequest(context, params);
    return await withUploadedFile(context, upload, (file) =>
      previewFile(context, { ...request, file }),
    );
  } catch (error) {
    if (!(error instanceof UserError) || error.status !== 400) throw error;
    return { first_rows: [], problem: error.message };
  }
}

async function showPreview(call: Call): Promise<Reply> {
  const { context, path, params } = call;
  const upload = await getUpload(context, path.id);
  const preview = await previewOf(call, upload);
  const loaded_before = await presentBatches(context, await earlierLoads(context, upload));
  const json = { id: String(upload._id), file: factsOf(upload), ...preview, loaded_before };
  const names = new Set(preview.first_rows.flatMap((row) => Object.keys(row.params)));
  const columns = [...names].slice(0, SHOWN_COLUMNS);
  const data = { ...json, columns, typed: params, queues: await allQueues(context) };
  return { json, view: 'submit/preview', data };
}

async function load(call: Call): Promise<Reply> {
  const { context, path, params, wantsPage } = call;
  const upload = await getUpload(context, path.id);
  const { started, finished } = loadUpload(context, upload, await readFileRequest(context, params));
  if (!wantsPage) return receiptReply(call, await finished);
  const { batch, rows } = await started;
  const notice = rows <= FEW_ROWS ? noticeOf(await finished) : undefined;
  return { redirect: `/batches/${String(batch)}`, notice };
}

/** Back, or a second click, leads to the batch that the upload became. */
const explain: Route['explain'] = ({ error }) =>
  error instanceof LoadedAlready ? { redirect: `/batches/${String(error.batch)}` } : undefined;

export const uploadRoutes: Route[] = [
  {
    method: 'POST',
    path: '/uploads',
    summary: 'Send a CSV or JSON Lines file, to preview it before it is loaded',
    input: fileRequestSchema,
    reply: z.object({ id: z.string(), preview: z.string() }),
    consumes: FILE_TYPES,
    readsOwnBody: true,
    handle: receive,
    form: (call) => submitPage({ ...call, params: { ...call.params, form: 'file' } }),
  },
  {
    method: 'GET',
    path: '/uploads/:id',
    summary: 'Check every row of an upload, and show the first',
    access: 'operator',
    input: fileRequestSchema,
    reply: previewReply,
    handle: showPreview,
    explain,
  },
  {
    method: 'POST',
    path: '/uploads/:id',
    summary: 'Make a task of each row of an upload',
    input: fileRequestSchema,
    reply: receiptSchema,
    handle: load,
    form: showPreview,
    explain,
  },
  {
    method: 'POST',
    path: '/uploads/:id/discard',
    summary: 'Throw an upload away',
    reply: z.object({ discarded: z.literal(true) }),
    async handle({ context, path }) {
      await discardUpload(context, await getUpload(context, path.id));
      const notice = 'Discarded the file. Nothing was queued.';
      return { json: { discarded: true }, redirect: '/tasks/new?form=file', notice };
    },
    explain,
  },
];
