import { setTimeout as sleep } from 'node:timers/promises';
import { BSON } from 'mongodb';
import { Batcher } from '../common/batcher.js';
import { groupBy } from '../common/collections.js';
import { messageOf } from '../common/errors.js';
import { isPerl } from '../config/plugins.js';
import type { Context } from '../database/context.js';
import { outlastOutage } from '../database/outage.js';
import { recordActivity, type Measures } from '../queues/activity.js';
import { noteVerdicts } from '../queues/breaker.js';
import type { Queue } from '../queues/queue.js';
import type { Rules } from '../queues/settings.js';
import { finishTasks } from '../tasks/finish.js';
import { HISTORY_INLINE_BYTES, spillOutput } from '../tasks/output/spill.js';
import { errorWithoutSecrets } from '../tasks/redact.js';
import type { Result } from '../tasks/result.js';
import { STATUS } from '../tasks/status.js';
import type { Attempt } from './attempt.js';
import { measureOf, nextAfter, type Outcome } from './outcome.js';
import { inlineLimit } from './output.js';
import { runnerDied, storedByRunner } from './perl-result.js';

const BATCH_BYTES = 8 * 2 ** 20;
/** What a result may weigh besides its output. */
const RESULT_BYTES = 2000;
/** This many results in so short a time mean that tasks end faster than anyone can watch. */
const QUICK = { results: 12, ms: 250 };
/** How long a result waits for the others of its claim, to share their write. */
const COMPANY_MS = 20;
const RETRY_AFTER_MS = 2000;

/** The queue of an attempt as it now is. A deleted queue has no `rules`. */
export interface Origin {
  queue: Queue;
  rules: Rules | undefined;
  hasWork: boolean;
  /** How many of its tasks have ended, and are one write away from freeing their threads. */
  storing: number;
}

interface Entry {
  result: Result;
  origin: Origin;
  started: Date;
  outcome?: Outcome | undefined;
}

function weigh({ result: { fields } }: Entry): number {
  const bytes = (output: unknown): number =>
    typeof output === 'string' ? Buffer.byteLength(output) : 0;
  const values = fields.output ? BSON.calculateObjectSize(fields.output) : 0;
  return RESULT_BYTES + bytes(fields.stdout) + bytes(fields.stderr) + values;
}

/** Stores how attempts ended, many in one write. A result is kept until it has been stored. */
export class Recorder {
  private readonly batcher = new Batcher<Entry>((entries) => this.write(entries), {
    concurrency: 2,
    delayMs: COMPANY_MS,
    maxWeight: BATCH_BYTES,
    weightOf: weigh,
  });

  /** How many tasks of each claim are still running. */
  private readonly running = new Map<string, number>();
  /** When the latest few results were written. */
  private writtenAt: number[] = [];

  constructor(private readonly context: Context) {}

  async record(
    attempt: Attempt,
    ended: Promise<Outcome | undefined>,
    origin: Origin,
  ): Promise<void> {
    const { claim } = attempt.task;
    this.count(claim, 1);
    const outcome = await ended.finally(() => this.count(claim, -1));
    await this.store(attempt, outcome, origin);
  }

  private count(claim: string, change: number): void {
    const count = (this.running.get(claim) ?? 0) + change;
    if (count > 0) this.running.set(claim, count);
    else this.running.delete(claim);
  }

  private async store(
    attempt: Attempt,
    outcome: Outcome | undefined,
    origin: Origin,
  ): Promise<void> {
    const { context } = this;
    const mtime = context.clock.now();
    for (let failures = 0; ; failures += 1) {
      try {
        // If the task's document cannot take the output, GridFS can.
        const limit = failures < 2 ? inlineLimit(context.config.gfs) : 0;
        const entry = await outlastOutage(() =>
          this.prepare(attempt, outcome, origin, mtime, limit),
        );
        // Alone, a result that is refused holds up no other.
        return await (failures === 0 ? this.writeWithOthers(entry) : this.write([entry]));
      } catch (error) {
        const task = String(attempt.task._id);
        if (failures % 30 === 1) {
          context.log.error({ task }, `cannot store a result yet: ${messageOf(error)}`);
        }
        if (failures > 0) await sleep(RETRY_AFTER_MS);
      }
    }
  }

  private async prepare(
    attempt: Attempt,
    reported: Outcome | undefined,
    origin: Origin,
    mtime: Date,
    limit: number,
  ): Promise<Entry> {
    const { task } = attempt;
    const entry = { origin, started: task.started };
    if (!reported) {
      const fields = { status: STATUS.queued, mtime };
      return { ...entry, result: { task, fields, next: 'release' } };
    }

    const isRunner = isPerl(attempt.launcher.plugin);
    const stored = isRunner ? await storedByRunner(this.context, task) : undefined;
    const outcome = stored ?? (isRunner ? runnerDied(reported) : reported);
    const next = nextAfter(task, outcome, origin.rules, mtime);
    if (stored && next) await spillOutput(this.context, [task._id]);
    const report = stored
      ? {}
      : await attempt.report(next ? Math.min(limit, HISTORY_INLINE_BYTES) : limit);

    const { status, output } = outcome;
    const error = outcome.error && errorWithoutSecrets(this.context, outcome.error, task.params);
    const fields = { status, mtime, error, output, ...report };
    return { ...entry, outcome, result: { task, fields, next, from: stored?.status } };
  }

  private writeWithOthers(entry: Entry): Promise<void> {
    const { origin, result } = entry;
    const hasCompany = this.running.has(result.task.claim);
    const written = hasCompany ? this.batcher.add(entry) : this.batcher.addNow(entry);
    origin.storing += 1;
    return written.finally(() => (origin.storing -= 1));
  }

  private isQuick(entries: Entry[]): boolean {
    const now = performance.now();
    this.writtenAt = [...this.writtenAt, ...entries.map(() => now)].slice(-QUICK.results);
    return now - (this.writtenAt.at(-QUICK.results) ?? -Infinity) < QUICK.ms;
  }

  private async write(entries: Entry[]): Promise<void> {
    const isDraining = this.isQuick(entries) && entries.every(({ origin }) => origin.hasWork);
    const results = entries.map(({ result }) => result);
    await finishTasks(this.context, results, isDraining ? 'soon' : 'now');
    for (const group of groupBy(entries, ({ origin }) => String(origin.queue._id))) {
      await this.follow(group[0].origin, group);
    }
  }

  /** Runs before the threads are used again, so that a breaker trips before more tasks start. */
  private async follow({ queue, rules }: Origin, entries: Entry[]): Promise<void> {
    const measures: Measures = {};
    const verdicts = [];
    for (const { outcome, started, result } of entries) {
      if (!outcome) continue;
      const measure = measureOf(outcome);
      measures[measure] = (measures[measure] ?? 0) + 1;
      if (measure !== 'succeeded' && measure !== 'failed') continue;
      measures.duration_ms =
        (measures.duration_ms ?? 0) + Math.max(0, +result.fields.mtime - +started);
      verdicts.push({ succeeded: measure === 'succeeded', started });
    }
    if (Object.keys(measures).length > 0) recordActivity(this.context, queue._id, measures);
    if (!rules?.breaker) return;
    // The results are stored, and must not be counted again for the breaker's sake.
    await noteVerdicts(this.context, queue, rules.breaker, verdicts).catch((error: unknown) =>
      this.context.log.warn(`the breaker missed some results: ${messageOf(error)}`),
    );
  }
}
