import type { AnyBulkWriteOperation, Document, Filter } from 'mongodb';
import { groupBy } from '../common/collections.js';
import { literals } from '../database/expressions.js';
import { causeOf } from './cause.js';
import { requeueStages } from './requeue.js';
import type { Result } from './result.js';
import { startingFrom, STATUS, statusWord } from './status.js';
import type { Task } from './task.js';

type Write = AnyBulkWriteOperation<Task>;

const BY_ID = { _id: 1 };

const RELEASE_STAGES = [
  { $set: { status: STATUS.queued, node: null } },
  { $unset: ['claim', 'started', 'max_attempts'] },
];

function stillHeld({ task, from }: Result): Filter<Task> {
  return { claim: task.claim, ...(from === undefined ? startingFrom('finish') : { status: from }) };
}

function finalFields({ task, fields }: Result): Document {
  const isFailure = statusWord(fields.status) === 'failed';
  return {
    ...fields,
    // Only an orphan's result may yet come. Any other token would mark a later run by Perl as ours.
    claim: fields.status === STATUS.orphaned ? task.claim : undefined,
    complete: fields.status >= STATUS.succeeded ? true : undefined,
    cause: isFailure ? causeOf(fields.error ?? '').key : undefined,
  };
}

/** One statement gives each of a claim's tasks its own status and output. */
function endWrite(results: [Result, ...Result[]]): Write {
  const ids = results.map(({ task }) => task._id);
  const position = { $indexOfArray: [{ $literal: ids }, '$_id'] };
  const own = { $arrayElemAt: [{ $literal: results.map(finalFields) }, position] };
  const filter = { _id: { $in: ids }, ...stillHeld(results[0]) };
  const unclaimed = { $unsetField: { field: 'claim', input: '$$ROOT' } };
  const update = [{ $replaceWith: { $mergeObjects: [unclaimed, own] } }];
  return { updateMany: { filter, update, hint: BY_ID } };
}

function requeueWrite(result: Result, next: NonNullable<Result['next']>): Write {
  // A task that someone asked to cancel must not come back.
  const filter = { _id: result.task._id, ...stillHeld(result), cancel_requested: { $ne: true } };
  const update =
    next === 'release'
      ? RELEASE_STAGES
      : [{ $set: literals(result.fields) }, ...requeueStages(next)];
  return { updateOne: { filter, update, hint: BY_ID } };
}

/** The writes that store `results`. Each matches only a task that is still under its claim. */
export function finishWrites(results: Result[]): Write[] {
  const ending = results.filter(({ next }) => !next);
  return [
    ...groupBy(ending, ({ task, from }) => `${task.claim} ${from}`).map(endWrite),
    ...results.flatMap((result) => (result.next ? [requeueWrite(result, result.next)] : [])),
  ];
}
