import { BSON, MongoServerError } from 'mongodb';
import { UserError } from '../common/errors.js';
import { isObject } from '../common/json.js';
import { isOutage } from './outage.js';

const TIME_LIMIT_EXCEEDED = 50;
const JAVASCRIPT_OPERATORS = new Set(['$where', '$function', '$accumulator']);

/** Refuses a user's filter, projection or sort that would run JavaScript on the server. */
export function checkFilter(filter: unknown): void {
  if (Array.isArray(filter)) return filter.forEach(checkFilter);
  if (!isObject(filter)) return;
  for (const [key, value] of Object.entries(filter)) {
    if (JAVASCRIPT_OPERATORS.has(key)) {
      throw new UserError(`${key} is not allowed: a filter cannot run JavaScript`);
    }
    // The driver would read the object as one of its own types, code among them.
    if (key === '_bsontype') throw new UserError('the key _bsontype is not allowed');
    checkFilter(value);
  }
}

export function isOutOfTime(error: unknown): boolean {
  return error instanceof MongoServerError && error.code === TIME_LIMIT_EXCEEDED;
}

/** When MongoDB will not take a query that a user wrote, the fault is theirs to mend. */
export function blameQuery(error: unknown): unknown {
  const isRefusal = error instanceof MongoServerError && !isOutage(error) && !isOutOfTime(error);
  if (!isRefusal && !BSON.BSONError.isBSONError(error)) return error;
  return new UserError(`the database refused the query: ${error.message.slice(0, 300)}`);
}

export async function asUserQuery<Result>(work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    throw blameQuery(error);
  }
}
