export function sum(numbers: Iterable<number>): number {
  let total = 0;
  for (const number of numbers) total += number;
  return total;
}

/** The members of `object` that pass `test`. */
export function pickBy<Value>(
  object: Record<string, Value>,
  test: (value: Value, key: string) => boolean,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(object).filter(([key, value]) => test(value, key)));
}

/** `object` with each member put through `change`. */
export function mapValues<Value, Changed>(
  object: Record<string, Value>,
  change: (value: Value, key: string) => Changed,
): Record<string, Changed> {
  const entries = Object.entries(object).map(([key, value]) => [key, change(value, key)] as const);
  return Object.fromEntries(entries);
}

/** Items that share a key, in order of first appearance. No group is empty. */
export function groupBy<Item>(
  items: Iterable<Item>,
  keyOf: (item: Item) => string,
): [Item, ...Item[]][] {
  const groups = new Map<string, [Item, ...Item[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

/**
 * Shares `total` as evenly as the demands allow: none gets more than it asks for, and what one
 * leaves goes to the others. Earlier ones get the remainder.
 */
export function shareEvenly(total: number, demands: number[]): number[] {
  const shares = demands.map(() => 0);
  let left = total;
  let open = demands.map((demand, index) => ({ demand, index }));
  while (open.length > 0) {
    const level = Math.floor(left / open.length);
    const modest = open.filter(({ demand }) => demand <= level);
    if (modest.length === 0) {
      const remainder = left - level * open.length;
      open.forEach(({ index }, rank) => (shares[index] = level + (rank < remainder ? 1 : 0)));
      break;
    }
    for (const { demand, index } of modest) {
      shares[index] = demand;
      left -= demand;
    }
    open = open.filter(({ demand }) => demand > level);
  }
  return shares;
}
