import { ObjectId, type Collection, type Filter } from 'mongodb';
import { z } from 'zod';
import { instant, integer, removable } from '../common/validate.js';
import type { Context } from '../database/context.js';
import { HEX_ID } from '../database/expressions.js';
import { firstIdAt } from '../tasks/ids.js';
import { redactionFor } from '../tasks/redact.js';
import { auditCollection, SUBMISSION, submissionCollection, type AuditEntry } from './entry.js';
import { flushAudit } from './record.js';

const MAX_LIMIT = 1000;
export const DEFAULT_LIMIT = 50;

const text = removable(z.string({ error: 'must be one piece of text' }).max(400));

export const auditSearch = z
  .strictObject({
    user: text.describe("The actor's name"),
    action: text.describe('An action such as queue.update, or its noun alone'),
    subject: text.describe('The name of what was changed'),
    since: removable(instant).describe('Only entries from this time on'),
    before: removable(z.string().regex(HEX_ID, { error: "must be an entry's id" })).describe(
      'Only entries older than the one with this id',
    ),
    limit: integer(`must be from 1 to ${MAX_LIMIT}`, 1, MAX_LIMIT),
  })
  .partial();

type Search = z.output<typeof auditSearch>;

function filterOf({ user, action, subject, since, before }: Search): Filter<AuditEntry> {
  const ids = {
    ...(since && { $gte: firstIdAt(since) }),
    ...(before && { $lt: new ObjectId(before) }),
  };
  // "/" follows "." in every encoding, so this range holds each verb of a noun.
  const verbs = { $gt: `${action}.`, $lt: `${action}/` };
  return {
    _id: since || before ? ids : undefined,
    'actor.name': user ?? undefined,
    subject: subject ?? undefined,
    $or: action ? [{ action }, { action: verbs }] : undefined,
  };
}

/** The newest entries that match, as far as the caller may see them. */
export async function searchAudit(context: Context, search: Search): Promise<AuditEntry[]> {
  const { action, limit = DEFAULT_LIMIT } = search;
  const options = { sort: { _id: -1 }, limit, maxTimeMS: context.config.query_timeout } as const;
  const find = (collection: Collection<AuditEntry>): Promise<AuditEntry[]> =>
    collection.find(filterOf(search), options).toArray();

  await flushAudit(context);
  const wantsSubmissions = !action || `${SUBMISSION}.`.startsWith(`${action}.`);
  const found = await Promise.all([
    find(auditCollection(context)),
    wantsSubmissions ? find(submissionCollection(context)) : [],
  ]);
  const redaction = redactionFor(context);
  return found
    .flat()
    .sort((a, b) => Buffer.compare(b._id.id, a._id.id))
    .slice(0, limit)
    .map((entry) => ({
      ...entry,
      before: redaction.params(entry.before),
      after: redaction.params(entry.after),
    }));
}
