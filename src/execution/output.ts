import { isUtf8 } from 'node:buffer';
import { ObjectId } from 'mongodb';
import { Spool } from '../common/spool.js';
import type { Context } from '../database/context.js';
import { CHUNK_BYTES, writeFile } from '../tasks/output/files.js';
import type { StoredOutput, StreamName } from '../tasks/task.js';

const MAX_OUTPUT_BYTES = 2 ** 30;
const CUT_NOTE = Buffer.from('\n[Batchyard keeps 1 GiB of output; the rest was dropped.]\n');
const UPLOAD_BYTES = 4 * CHUNK_BYTES;
const END_BYTES = 4096;

/** The most that stays in the task's own document. Even with `gfs` off, that has to fit. */
export function inlineLimit(gfs: boolean | 'auto'): number {
  if (gfs === 'auto') return CHUNK_BYTES;
  return gfs ? -1 : 4 * 2 ** 20;
}

/** One stream of one attempt. It waits on this host's disk, so an outage never holds a task up. */
export class Output {
  private readonly spool = new Spool(CHUNK_BYTES);
  private file?: ObjectId;
  private uploaded = 0;
  /** The disk refused a piece. Later ones are dropped, so that what is kept has no hole. */
  private isCut = false;

  constructor(
    private readonly context: Context,
    private readonly task: ObjectId,
    private readonly stream: StreamName,
  ) {}

  get length(): number {
    return this.spool.length;
  }

  get isPartlyUploaded(): boolean {
    return this.file !== undefined && this.uploaded < this.length;
  }

  append(bytes: Buffer): void {
    const room = MAX_OUTPUT_BYTES - this.length;
    if (room < 0 || this.isCut) return;
    try {
      // A copy, as a small piece would otherwise keep the whole of a pipe's buffer alive.
      this.spool.append(bytes.length < END_BYTES ? Buffer.from(bytes) : bytes.subarray(0, room));
      if (bytes.length > room) this.spool.append(CUT_NOTE);
    } catch (error) {
      this.isCut = true;
      throw error;
    }
  }

  /** The last few lines. */
  end(): string {
    return this.spool.read(Math.max(0, this.length - END_BYTES)).toString();
  }

  /** What a task's field should hold for the output so far. Calls must not overlap. */
  async store(limit: number, isFinal: boolean): Promise<StoredOutput> {
    if (!this.file && this.length <= limit) {
      if (this.length === 0) return null;
      const bytes = this.spool.read();
      // While the task runs, its last character may be incomplete.
      if (!isFinal || isUtf8(bytes)) return bytes.toString();
    }
    const name = { id: (this.file ??= new ObjectId()), task: this.task, stream: this.stream };
    const { length } = this;
    while (this.uploaded < length || length === 0) {
      const start = this.uploaded - (this.uploaded % CHUNK_BYTES);
      const end = Math.min(length, start + UPLOAD_BYTES);
      await writeFile(this.context, name, start, this.spool.read(start, end));
      this.uploaded = end;
      // A running task's file is shown from its first piece on.
      if (length === 0 || (!isFinal && start === 0)) break;
    }
    return name.id;
  }

  close(): void {
    this.spool.close();
  }
}
