import { readdirSync, readFileSync } from 'node:fs';

/** Every process that we start inherits this, which marks it even after it leaves its group. */
export const TAG_VARIABLE = 'BATCHYARD_TAG';

/** A process and all that came from it. Its descendants' tags begin with its own. */
export interface Tree {
  tag: string;
  /** The id of its first process, which leads a process group. */
  group?: number | undefined;
}

interface Process {
  pid: number;
  parent: number;
  group: number;
  isTagged: boolean;
}

/** Milliseconds on a clock that all processes of a host share, and that nobody sets. */
export function hostTime(): number {
  return Number(process.hrtime.bigint() / 1_000_000n);
}

function readProcess(pid: string, tag: string): Process[] {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    const [, parent, group] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    const isTagged = readFileSync(`/proc/${pid}/environ`).includes(`${TAG_VARIABLE}=${tag}`);
    return [{ pid: Number(pid), parent: Number(parent), group: Number(group), isTagged }];
  } catch {
    // It has ended, or belongs to another user.
    return [];
  }
}

function members({ tag, group }: Tree): Set<number> {
  const found = new Set(group ? [group] : []);
  if (process.platform !== 'linux') return found;
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  const all = pids.flatMap((pid) => readProcess(pid, tag));
  for (const { pid } of all.filter(({ isTagged }) => isTagged)) found.add(pid);
  // A set's iterator also visits what is added on the way.
  for (const member of found) {
    for (const { pid, parent, group } of all) {
      if (parent === member || group === member) found.add(pid);
    }
  }
  return found;
}

export function signalProcess(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has ended already.
  }
}

export function signalTree(tree: Tree, signal: NodeJS.Signals): void {
  // Stopping them first keeps any from starting another between the search and the kill.
  if (signal === 'SIGKILL') signalTree(tree, 'SIGSTOP');
  for (const pid of members(tree)) if (pid !== tree.group) signalProcess(pid, signal);
  if (tree.group) signalProcess(-tree.group, signal);
}
