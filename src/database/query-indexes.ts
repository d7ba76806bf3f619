import { MongoServerError } from 'mongodb';
import { UserError } from '../common/errors.js';
import type { Context } from './context.js';

const NO_SUCH_COLLECTION = 26;

/** Each index as its fields in order, with `_id` written `id`. */
export type Indexes = string[][];

/** A search that no index serves. Its reply lists the indexes. */
export class Unindexed extends UserError {}

/** Read afresh each time, so that an index made by hand counts at once. */
export async function listIndexes({ db }: Context, collection: string): Promise<Indexes> {
  try {
    const indexes = await db.collection(collection).indexes();
    return indexes
      .filter(({ hidden }) => !hidden)
      .map(({ key }) => Object.keys(key).map((field) => (field === '_id' ? 'id' : field)));
  } catch (error) {
    if (error instanceof MongoServerError && error.code === NO_SUCH_COLLECTION) return [];
    throw error;
  }
}

function covers(field: string, name: string): boolean {
  if (!field.endsWith('$**')) return field === name;
  return name.startsWith(field.slice(0, -'$**'.length)) && !name.startsWith('$');
}

/** Those of `names` that no index holds with all its earlier fields among `names` too. */
export function unindexed(names: string[], indexes: Indexes): string[] {
  const usable = indexes.flatMap((fields) => {
    const gap = fields.findIndex((field) => !names.some((name) => covers(field, name)));
    return gap < 0 ? fields : fields.slice(0, gap);
  });
  return names.filter((name) => !usable.some((field) => covers(field, name)));
}

export function refuseUnindexed(invalid_params: string[], indexes: Indexes): void {
  if (invalid_params.length === 0) return;
  throw new Unindexed('non-indexed params given', { invalid_params, indexes });
}

export function refuseEverything(indexes: Indexes): never {
  throw new Unindexed(
    'refusing to return everything - include one or more indexed search restrictions',
    { indexes },
  );
}
