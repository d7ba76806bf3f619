import type { Collection, ObjectId } from 'mongodb';
import { Batcher } from '../common/batcher.js';
import { messageOf } from '../common/errors.js';
import { perConnection, type Actor, type Context } from '../database/context.js';
import { PREFIX, UNJOURNALED } from '../database/database.js';

export interface Change {
  /** Noun and verb, such as `queue.update`. */
  action: string;
  /** The name of what was changed. */
  subject: string;
  before?: unknown;
  after?: unknown;
}

export interface AuditEntry extends Change {
  _id?: ObjectId;
  at: Date;
  actor: Actor;
}

export function auditCollection({ db }: Context): Collection<AuditEntry> {
  return db.collection(`${PREFIX}audit`);
}

const writer = perConnection(
  (context) =>
    new Batcher<AuditEntry>(async (entries) => {
      await auditCollection(context).insertMany(entries, UNJOURNALED);
    }),
);

/** Notes a change that has been made. Failing to note it does not undo it, so it never throws. */
export async function recordChange(context: Context, change: Change): Promise<void> {
  const { actor, clock, log } = context;
  if (!actor) return;
  try {
    await writer(context).add({ at: clock.now(), actor, ...change });
  } catch (error) {
    log.error(`${change.action} by ${actor.name} is missing from the audit: ${messageOf(error)}`);
  }
}
