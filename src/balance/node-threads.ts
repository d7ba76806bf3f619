/** Which queues the nodes' threads are promised to, where `maxthreads` makes queues compete. */
export class NodeThreads {
  /** By node: threads promised, by the list of nodes on which each could run instead. */
  private readonly promised: Map<number[], number>[];
  private readonly free: number[];

  constructor(capacities: number[]) {
    this.free = [...capacities];
    this.promised = capacities.map(() => new Map<number[], number>());
  }

  /** Promises one thread on any of `nodes`, moving earlier promises aside if they can go elsewhere. */
  take(nodes: number[], tried = new Set<number>()): boolean {
    const node =
      nodes.find((one) => (this.free[one] ?? 0) > 0) ??
      nodes.find((one) => !tried.has(one) && this.makeRoom(one, tried.add(one)));
    if (node === undefined) return false;
    this.promise(node, nodes, 1);
    return true;
  }

  private makeRoom(node: number, tried: Set<number>): boolean {
    for (const [nodes, count] of this.promised[node] ?? []) {
      if (count === 0 || !this.take(nodes, tried)) continue;
      this.promise(node, nodes, -1);
      return true;
    }
    return false;
  }

  private promise(node: number, nodes: number[], count: number): void {
    const promised = this.promised[node] as Map<number[], number>;
    promised.set(nodes, (promised.get(nodes) ?? 0) + count);
    this.free[node] = (this.free[node] as number) - count;
  }
}
