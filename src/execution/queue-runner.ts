import { Duty } from '../common/duty.js';
import { isPerl } from '../config/plugins.js';
import { selects } from '../nodes/leases.js';
import { findQueue, queueCollection, type Queue } from '../queues/queue.js';
import { rulesOf, type Rules } from '../queues/settings.js';
import type { ClaimedTask } from '../tasks/claim.js';
import type { Consumer } from './capacity.js';
import { claimNext } from './claimer.js';
import { LARGEST_CLAIM } from './claims.js';
import { Line } from './line.js';
import type { NodeParts } from './parts.js';
import type { Launcher } from './plugins/launcher.js';
import type { Origin } from './recorder.js';
import { Threads, type Need } from './threads.js';

/** When work arrives, the other nodes get this long to ask for their share. */
const SHARING_MS = 250;
const RELOAD_BROKEN_MS = 5000;
const FOREIGN_POLL_MS = 500;
/**
 * With this many threads or more, one half is claimed while the other half finishes. Nodes that
 * share a queue overlap with each other, and gain more from large claims.
 */
const OVERLAP_FROM = { alone: 8, sharing: 40 };

/** Keeps this node's share of one queue's threads busy. */
export class QueueRunner implements Consumer, Origin {
  rules: Rules | undefined;
  busy = 0;
  storing = 0;
  servedAt = 0;
  hasWork = false;
  private workCount = 0;
  private workArrivedAt = -Infinity;
  private blockedUntil = 0;
  private isStale = true;
  private foreign = 0;
  private lastUse = '';
  private readonly threads: Threads<Queue>;
  private readonly line: Line;
  private readonly duty: Duty;

  constructor(
    private readonly parts: NodeParts,
    public queue: Queue,
  ) {
    const { context, lease, capacity } = parts;
    const tellOthers = (): void => context.signals.send('slots', String(queue._id));
    const limit = { field: 'threads', otherwise: 0 };
    this.rules = rulesOf(queue);
    this.threads = new Threads(queueCollection(context), limit, lease, tellOthers);
    this.line = new Line(context);
    this.duty = new Duty(`serving the queue ${String(queue._id)}`, context.log, () => this.tick());
    capacity.consumers.add(this);
  }

  get demand(): number {
    if (!this.launcher()) return this.busy;
    return this.threads.obtainable(this.queue, this.need(this.rules?.threads ?? 0));
  }

  wake(): void {
    if (this.hasWork || this.threads.held > 0) this.duty.wake();
  }

  /** Tasks are ready to claim. A poll sees the same ones again and again, which is no news. */
  noteWork({ isNews = true } = {}): void {
    if (isNews || !this.hasWork) this.line.forget();
    if (!this.hasWork) this.workArrivedAt = performance.now();
    this.hasWork = true;
    this.workCount += 1;
    this.duty.wake();
  }

  /** Nothing starts until the queue has been read again. */
  refresh({ settingsChanged = false } = {}): void {
    this.isStale = true;
    if (settingsChanged) {
      this.blockedUntil = 0;
      this.line.forget();
    }
    this.wake();
  }

  /** Call when it is no longer busy. Gives its threads back. */
  async stop(): Promise<void> {
    this.parts.capacity.consumers.delete(this);
    await this.duty.stop();
    if (this.rules) await this.threads.adjust(this.queue, this.need(0));
  }

  private async tick(): Promise<number> {
    try {
      return await this.step();
    } finally {
      const use = `${this.busy} ${this.demand}`;
      if (use !== this.lastUse) this.parts.capacity.changed();
      this.lastUse = use;
    }
  }

  private async step(): Promise<number> {
    const { capacity, cluster } = this.parts;
    if (!this.hasWork && this.threads.held === 0 && this.lastUse === '0 0') return Infinity;
    if (this.isStale || this.foreign > 0 || cluster.hasPerlNodes) await this.read();
    if (!this.rules) return Infinity;

    const launcher = await this.readyLauncher();
    const want = launcher ? capacity.potential(this, this.rules.threads) : 0;
    const after = await this.threads.adjust(this.queue, this.need(want));
    if (after !== undefined) {
      this.take(after);
      return 0;
    }

    const limit = Math.min(
      this.threads.held,
      capacity.allowance(this),
      this.rules.threads - this.foreign,
    );
    const canClaim = launcher && launcher === this.launcher() && !this.isStale && limit > this.busy;
    if (canClaim && (await this.claim(launcher, this.rules, limit))) return 0;
    return this.restMs();
  }

  private async read(): Promise<void> {
    const { context, cluster } = this.parts;
    const { _id } = this.queue;
    this.isStale = false;
    try {
      const [queue, foreign] = await Promise.all([
        findQueue(context, String(_id)),
        cluster.countForeign(_id),
      ]);
      this.foreign = foreign;
      this.take(queue);
    } catch (error) {
      this.isStale = true;
      throw error;
    }
  }

  private take(queue: Queue | null | undefined): void {
    const before = this.rules?.threads ?? 0;
    this.queue = queue ?? this.queue;
    this.rules = queue ? rulesOf(queue) : undefined;
    if ((this.rules?.threads ?? 0) > before) this.workArrivedAt = performance.now();
  }

  /** The plugin to start tasks with, if there are tasks that this node may start now. */
  private launcher(): Launcher | undefined {
    const { lease, cluster, launchers, context } = this.parts;
    if (!this.hasWork || !this.rules?.threads || this.blockedMs() > 0) return undefined;
    if (!lease.isValid || cluster.isStopping || !selects(context.config, this.queue)) {
      return undefined;
    }
    return launchers.get(this.queue.plugin);
  }

  private async readyLauncher(): Promise<Launcher | undefined> {
    const launcher = this.launcher();
    const isRerunnable = (this.rules?.maxAttempts ?? 1) > 1;
    if (!launcher || (await this.parts.launchers.prepare(launcher, isRerunnable))) return launcher;
    this.blockedUntil = performance.now() + RELOAD_BROKEN_MS;
    return undefined;
  }

  private blockedMs(): number {
    const probeAt = this.rules?.breaker && this.queue.breaker_state?.probe_at;
    const untilProbeMs = probeAt ? +probeAt - +this.parts.context.clock.now() : 0;
    return Math.max(untilProbeMs, this.blockedUntil - performance.now());
  }

  private expectedPeers(): string[] {
    const isSharing = performance.now() - this.workArrivedAt < SHARING_MS;
    return isSharing ? this.parts.cluster.peers(this.queue, this.parts.lease.id) : [];
  }

  private need(want: number): Need {
    const { busy, foreign } = this;
    const limit = this.rules?.threads ?? 0;
    return { limit, busy, want: Math.max(busy, want), foreign, expected: this.expectedPeers() };
  }

  private restMs(): number {
    if (!this.hasWork) return Infinity;
    const waits = [this.blockedMs(), this.workArrivedAt + SHARING_MS - performance.now()];
    if (this.foreign > 0) waits.push(FOREIGN_POLL_MS);
    return Math.min(...waits.filter((ms) => ms > 0));
  }

  /** Answers whether anything changed, so that another step should follow at once. */
  private async claim(launcher: Launcher, rules: Rules, limit: number): Promise<boolean> {
    const { queue, busy, workCount } = this;
    const overlapFrom = OVERLAP_FROM[limit < rules.threads ? 'sharing' : 'alone'];
    const full = Math.min(limit < overlapFrom ? limit : Math.ceil(limit / 2), LARGEST_CLAIM);
    const count = Math.min(limit - busy, full);
    // Threads that are about to come free are worth the wait: small claims would stay small.
    if (count < full && this.storing === busy) return false;
    const peers = this.expectedPeers().length;
    const sharing = peers > 0 ? { peers, busy } : undefined;
    const wish = { queue, rules, count, isPerl: isPerl(launcher.plugin), sharing };

    this.busy += count;
    const claiming = claimNext(this.parts, this.line, wish);
    const { tasks, waitMs } = await claiming.finally(() => (this.busy -= count));
    for (const task of tasks) void this.run(task, launcher);
    if (tasks.length > 0) this.servedAt = performance.now();
    if (this.line.isDrained && workCount === this.workCount) this.hasWork = false;
    if (waitMs) this.blockedUntil = performance.now() + waitMs;
    // The breaker's next probe has moved, by our doing or another node's.
    if (queue.breaker_state?.tripped_at) this.isStale = true;
    return waitMs !== 0;
  }

  private async run(task: ClaimedTask, launcher: Launcher): Promise<void> {
    this.busy += 1;
    try {
      await this.parts.attempts.run(task, launcher, this);
    } finally {
      this.busy -= 1;
      this.duty.wake();
    }
  }
}
