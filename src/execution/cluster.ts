import { hostname } from 'node:os';
import type { ObjectId } from 'mongodb';
import { Batcher } from '../common/batcher.js';
import type { Context } from '../database/context.js';
import { liveLeases, serves, type Lease, type Profile } from '../nodes/leases.js';
import { allNodes, type Node } from '../nodes/node.js';
import type { Queue } from '../queues/queue.js';
import { countRunning, FOREIGN } from '../tasks/running.js';
import type { Launchers } from './plugins/launchers.js';

const FRESH_MS = 60_000;

/** What this process knows of itself and of the other nodes. */
export class Cluster {
  isStopping = false;
  /** Perl nodes reserve no threads, so their tasks are counted before each claim. */
  hasPerlNodes = false;
  private leases: Lease[] = [];
  private readonly foreign: Batcher<ObjectId, Map<string, number>>;

  constructor(
    private readonly context: Context,
    private readonly launchers: Launchers,
  ) {
    this.foreign = new Batcher((queues) => countRunning(context, queues, FOREIGN));
  }

  profile(): Profile {
    const { node, activequeues, ignorequeues } = this.context.config;
    return {
      node,
      host: hostname(),
      pid: process.pid,
      ...this.launchers.state(),
      activequeues,
      ignorequeues,
      stopping: this.isStopping,
    };
  }

  /** The other processes that take tasks from `queue`. */
  peers(queue: Queue, ownLease: string): string[] {
    const others = this.leases.filter((lease) => lease._id !== ownLease && serves(lease, queue));
    return others.map(({ _id }) => _id);
  }

  /** How many of a queue's tasks Perl nodes are running. */
  async countForeign(queue: ObjectId): Promise<number> {
    return (await this.foreign.add(queue)).get(String(queue)) ?? 0;
  }

  /** Answers our own node. */
  async refresh(): Promise<Node | undefined> {
    const { context } = this;
    const [nodes, leases] = await Promise.all([allNodes(context), liveLeases(context)]);
    const freshSince = context.clock.now().getTime() - FRESH_MS;
    const isPerl = ({ node, timestamp, stopped_at }: Node): boolean =>
      +timestamp > freshSince && !stopped_at && !leases.some((lease) => lease.node === node);
    const draining = nodes.filter((node) => node.draining).map(({ node }) => node);
    this.leases = leases.filter(({ node }) => !draining.includes(node));
    this.hasPerlNodes = nodes.some(isPerl);
    return nodes.find(({ node }) => node === context.config.node);
  }
}
