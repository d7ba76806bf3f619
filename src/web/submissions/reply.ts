import { z } from 'zod';
import type { Receipt } from '../../tasks/submit/receipt.js';
import { NO_WRITE_ERRORS } from '../envelopes.js';
import type { Reply } from '../route.js';
import { count } from '../templates/numbers.js';

const ENVELOPE = 'MongoDB::InsertManyResult';
const IDS_PER_PIECE = 1000;

export const receiptSchema = z.object({
  [ENVELOPE]: z.object({
    acknowledged: z.literal(1),
    inserted: z.array(z.object({ _id: z.object({ $oid: z.string() }), index: z.int() })),
    write_concern_errors: z.array(z.unknown()),
    write_errors: z.array(z.unknown()),
  }),
  batch: z.string(),
  created: z.int(),
  duplicates: z.int(),
});

export const NOTHING_INSERTED = {
  [ENVELOPE]: { acknowledged: 1, inserted: [], ...NO_WRITE_ERRORS },
};

/** The envelope as text, with the ids written into its first list, `inserted`. */
function* receiptText(receipt: Receipt): Generator<string> {
  const { batch, created, duplicates } = receipt;
  const frame = JSON.stringify({ ...NOTHING_INSERTED, batch, created, duplicates });
  const gap = frame.indexOf(']');
  let text = frame.slice(0, gap);
  let written = 0;
  for (const { _id, index } of receipt.inserted()) {
    text += `${written > 0 ? ',' : ''}{"_id":{"$oid":"${_id.toHexString()}"},"index":${index}}`;
    written += 1;
    if (written % IDS_PER_PIECE > 0) continue;
    yield text;
    text = '';
  }
  yield text + frame.slice(gap);
}

function noticeOf({ created, duplicates }: Receipt): string {
  const queued = `Queued ${count(created, 'task')}.`;
  if (duplicates === 0) return queued;
  return `${queued} Left out ${count(duplicates, 'row')} that the queue already had.`;
}

/** Disbatch's answer for a program; for a browser, the way to what was made. */
export function receiptReply(receipt: Receipt, wantsPage: boolean): Reply {
  if (wantsPage) {
    const [first] = receipt.inserted();
    const isSingle = first && receipt.rows === 1;
    const redirect = isSingle ? `/tasks/${String(first._id)}` : `/batches/${String(receipt.batch)}`;
    return { redirect, notice: noticeOf(receipt) };
  }
  const pieces = receiptText(receipt);
  const body = receipt.created < IDS_PER_PIECE ? [...pieces].join('') : pieces;
  return { content: { type: 'application/json; charset=utf-8', body } };
}
