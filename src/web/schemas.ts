import { z } from 'zod';
import { HEX_ID } from '../database/expressions.js';

/** An ObjectId, as JSON holds it. */
export const oid = z.object({ $oid: z.string().regex(HEX_ID) });

/** Any failure, unless its route words it in its own way. */
export const errorReply = z.looseObject({ error: z.string() });
