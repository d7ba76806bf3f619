import { z } from 'zod';
import { oid } from '../schemas.js';

const date = z.union([z.string(), z.number()]);
const output = z.union([z.string(), oid]).nullable().describe("The text, or a stored file's id");

const attempt = z
  .looseObject({
    attempt: z.int(),
    status: z.number(),
    node: z.union([z.string(), z.number()]).nullable(),
    started: date,
    mtime: date,
    stdout: output,
    stderr: output,
    error: z.string(),
  })
  .partial();

/** A task as Batchyard and Disbatch write it. `.fields` can leave out any part. */
export const taskReply = attempt
  .extend({
    _id: oid,
    queue: oid,
    params: z.record(z.string(), z.unknown()).nullable(),
    ctime: date,
    complete: z.boolean(),
    batch: oid,
    priority: z.number(),
    run_at: date,
    schedule: z.looseObject({ id: z.int() }),
    progress: z.looseObject({ done: z.number() }),
    output: z.record(z.string(), z.unknown()),
    cause: z.string(),
    attempts: z.array(attempt),
  })
  .partial();
