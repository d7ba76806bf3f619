import type { Running } from '../common/duty.js';
import type { Context } from '../database/context.js';

export function startBalancer(_context: Context): Promise<Running> {
  return Promise.resolve({ stop: () => Promise.resolve() });
}
