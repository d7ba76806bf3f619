import { groupBy } from '../../common/collections.js';
import { isPerl } from '../../config/plugins.js';
import type { Context } from '../../database/context.js';
import { allQueues, findPlugin, queueName, type Queue } from '../../queues/queue.js';
import { rulesOf, settingsOf } from '../../queues/settings.js';
import { reporter, type Finding } from './finding.js';

const { warning, note } = reporter('queues');

function ignoredByPerl(queue: Queue): string[] {
  const rules = rulesOf(queue);
  const settings = {
    max_attempts: rules.maxAttempts > 1,
    retry_delay: queue.retry_delay,
    timeout: rules.timeoutMs,
    rate_limit: rules.rateLimit,
    breaker: rules.breaker,
    "its tasks' priority": queue.has_priorities,
  };
  return Object.entries(settings).flatMap(([name, value]) => (value ? [name] : []));
}

function examineQueue(context: Context, queue: Queue): Finding[] {
  const { name, plugin: pluginName } = settingsOf(queue);
  const plugin = findPlugin(context, queue.plugin);
  const findings: Finding[] = [];
  if (!plugin) {
    findings.push(
      note(`${name} uses ${pluginName}, which is not in "plugins", so it is left to other nodes.`),
    );
  }
  const ignored = ignoredByPerl(queue);
  if (ignored.length > 0 && isPerl(plugin)) {
    findings.push(warning(`Perl nodes that take tasks from ${name} ignore ${ignored.join(', ')}.`));
  }
  return findings;
}

export async function examineQueues(context: Context): Promise<Finding[]> {
  const queues = await allQueues(context);
  const namesakes = groupBy(queues, queueName)
    .filter((group) => group.length > 1)
    .map((group) => {
      const ids = group.map(({ _id }) => String(_id)).join(', ');
      return warning(`The queues ${ids} are all named ${queueName(group[0])}. Rename all but one.`);
    });
  return [...namesakes, ...queues.flatMap((queue) => examineQueue(context, queue))];
}
