import { z } from 'zod';
import { differences } from '../../audit/differences.js';
import type { AuditEntry } from '../../audit/entry.js';
import { auditSearch, DEFAULT_LIMIT, searchAudit } from '../../audit/search.js';
import { validate } from '../../common/validate.js';
import type { Route } from '../route.js';

const entryReply = z.object({
  id: z.string(),
  at: z.iso.datetime(),
  actor: z.object({
    name: z.string(),
    role: z.enum(['viewer', 'operator']),
    via: z.enum(['api', 'console', 'library']),
    address: z.string().optional(),
  }),
  action: z.string(),
  subject: z.string(),
  before: z.unknown().optional(),
  after: z.unknown().optional(),
});

function presentEntry({ _id, ...entry }: AuditEntry): Omit<AuditEntry, '_id'> & { id: string } {
  return { id: _id.toHexString(), ...entry };
}

export const auditRoutes: Route[] = [
  {
    method: 'GET',
    path: '/audit',
    summary: 'List who changed what, newest first',
    input: auditSearch,
    reply: z.array(entryReply),
    example: { action: 'queue.update', limit: 10 },
    async handle({ context, params, wantsPage }) {
      const search = validate(auditSearch, params);
      const entries = (await searchAudit(context, search)).map(presentEntry);
      if (!wantsPage) return { json: entries };

      const rows = entries.map((entry) => ({ ...entry, changes: differences(entry) }));
      const older = entries.length === (search.limit ?? DEFAULT_LIMIT) && entries.at(-1)?.id;
      return { view: 'audit/list', data: { entries: rows, search: params, older } };
    },
  },
];
