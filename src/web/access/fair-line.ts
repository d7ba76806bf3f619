type Job = () => Promise<void>;

/** Runs one job at a time, taking the lanes in turn, so that a crowded lane delays only itself. */
export class FairLine {
  private readonly lanes = new Map<string, Job[]>();
  private isRunning = false;

  constructor(private readonly limits: { lanes: number; perLane: number }) {}

  get hasWaiting(): boolean {
    return this.lanes.size > 0;
  }

  /** Says whether there was room for `job`, which must not reject. */
  add(lane: string, job: Job): boolean {
    const waiting = this.lanes.get(lane);
    const isFull = waiting
      ? waiting.length >= this.limits.perLane
      : this.lanes.size >= this.limits.lanes;
    if (isFull) return false;
    this.lanes.set(lane, [...(waiting ?? []), job]);
    if (!this.isRunning) void this.run();
    return true;
  }

  private async run(): Promise<void> {
    this.isRunning = true;
    // A Map's iterator also visits the entries that are put at its end meanwhile.
    for (const [lane, [job, ...rest]] of this.lanes) {
      this.lanes.delete(lane);
      if (rest.length > 0) this.lanes.set(lane, rest);
      await job?.();
    }
    this.isRunning = false;
  }
}
