import { z } from 'zod';

/** An ObjectId, as JSON holds it. */
export const oid = z.object({ $oid: z.string().regex(/^[0-9a-f]{24}$/) });

/** Any failure, unless its route words it in its own way. */
export const errorReply = z.looseObject({ error: z.string() });
