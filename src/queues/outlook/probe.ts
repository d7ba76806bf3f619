import { recordChange } from '../../audit/record.js';
import type { Context } from '../../database/context.js';
import { queueCollection, type Queue } from '../queue.js';

/** Ends a tripped breaker's cooldown, so that one task is tried. Answers whether it was tripped. */
export async function probeNow(context: Context, queue: Queue): Promise<boolean> {
  const { matchedCount } = await queueCollection(context).updateOne(
    { _id: queue._id, 'breaker_state.tripped_at': { $exists: true } },
    { $set: { 'breaker_state.probe_at': context.clock.now() } },
  );
  if (matchedCount === 0) return false;
  context.signals.send('queues');
  await recordChange(context, { action: 'queue.probe', subject: String(queue.name) });
  return true;
}
