import { groupBy, sum } from '../common/collections.js';
import { toJson } from '../common/json.js';
import type { AuditEntry } from './entry.js';

interface Submitted {
  batch: unknown;
  created: number;
  duplicates: number;
}

function submitted({ after }: AuditEntry): Submitted {
  return after as Submitted;
}

function kindOf(entry: AuditEntry): string {
  const { batch, created, duplicates, ...options } = submitted(entry);
  return toJson([entry.actor, entry.subject, options]);
}

/** Makes one entry of submissions that came together from one actor to one queue. */
export function mergeBursts(entries: AuditEntry[]): AuditEntry[] {
  return groupBy(entries, kindOf).map((burst) => {
    const [first] = burst;
    if (burst.length === 1) return first;
    const all = burst.map(submitted);
    const after = {
      ...submitted(first),
      last_batch: all.at(-1)?.batch,
      requests: burst.length,
      created: sum(all.map(({ created }) => created)),
      duplicates: sum(all.map(({ duplicates }) => duplicates)),
    };
    return { ...first, after };
  });
}
