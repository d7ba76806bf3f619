import { z } from 'zod';
import { counted } from '../../common/words.js';
import type { NodeReport } from '../../nodes/state.js';
import { reasonSchema } from '../../queues/outlook/reason.js';
import type { QueueReport } from '../../queues/outlook/report.js';

export const concernSchema = z.object({
  level: z.enum(['warning', 'critical']),
  subject: z.string(),
  path: z.string(),
  sentence: z.string(),
  fix: reasonSchema.shape.fix,
});

/** Something that an operator should look at. */
export type Concern = z.output<typeof concernSchema>;

function ofQueue({ id, name, forecast, why, queued }: QueueReport): Concern[] {
  const about = { subject: name, path: `/queues/${id}` };
  if (forecast.state === 'growing') {
    const sentence = `Tasks arrive faster than they finish: ${counted(queued, 'is', 'are')} queued.`;
    return [{ ...about, level: 'warning', sentence, fix: why?.fix }];
  }
  if (forecast.state !== 'stalled') return [];
  const sentence = why?.sentence ?? 'Its running tasks are taking far longer than usual.';
  return [{ ...about, level: 'critical', sentence, fix: why?.fix }];
}

function ofNode({ node, state }: NodeReport): Concern[] {
  if (state !== 'dead') return [];
  const path = `/nodes/${String(node._id)}`;
  const sentence = 'The node vanished without shutting down.';
  const fix = { label: 'See the node', path };
  return [{ level: 'warning', subject: String(node.node), path, sentence, fix }];
}

/** The worst first. What an operator chose, such as a pause, is no concern. */
export function concernsOf(queues: QueueReport[], nodes: NodeReport[]): Concern[] {
  const concerns = [...queues.flatMap(ofQueue), ...nodes.flatMap(ofNode)];
  return concerns.sort((a, b) => Number(b.level === 'critical') - Number(a.level === 'critical'));
}
