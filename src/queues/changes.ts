import { ObjectId } from 'mongodb';
import { z } from 'zod';
import { recordChange } from '../audit/record.js';
import { pickBy } from '../common/collections.js';
import { messageOf, UserError } from '../common/errors.js';
import { unknownKey, validate } from '../common/validate.js';
import type { Context } from '../database/context.js';
import { literals } from '../database/expressions.js';
import { isDuplicate } from '../database/outage.js';
import { startCounts } from './counts.js';
import { findPlugin, getQueue, queueCollection, queueName, type Queue } from './queue.js';
import { configuredThreads, queueSettings, settingsOf } from './settings.js';
import { threadsStages } from './threads.js';

export class NameTaken extends UserError {
  constructor(
    readonly queueName: string,
    override readonly cause: Error,
  ) {
    super(`a queue named "${queueName}" exists already`);
  }
}

type Input = Record<string, unknown>;

/** Disbatch words the same two complaints differently when creating and when changing. */
function checkKeys(context: Context, input: Input, badParam: string, badPlugin: string): void {
  const param = unknownKey(queueSettings, input);
  if (param !== undefined) throw new UserError(badParam, { param });
  if ('plugin' in input && !findPlugin(context, input.plugin)) {
    throw new UserError(badPlugin, { plugin: input.plugin });
  }
}

async function underUniqueName<Result>(name: unknown, write: Promise<Result>): Promise<Result> {
  try {
    return await write;
  } catch (error) {
    throw isDuplicate(error) ? new NameTaken(String(name), error as Error) : error;
  }
}

export async function createQueue(context: Context, input: Input): Promise<Queue> {
  // In Perl, "0" is as false as no name at all.
  if (!input.name || input.name === '0' || !input.plugin) {
    throw new UserError('name and plugin required');
  }
  checkKeys(context, input, 'Invalid param', 'Unknown plugin');
  const settings = validate(queueSettings, input);
  const given = pickBy(settings, (value) => value != null);
  const paused = settings.paused ? { threads: 0, configured_threads: settings.threads } : {};
  const queue = { _id: new ObjectId(), ...given, ...paused } as Queue;

  await underUniqueName(queue.name, queueCollection(context).insertOne(queue));
  await startCounts(context, queue._id);
  context.signals.send('queues');
  await recordChange(context, { action: 'queue.create', subject: queue.name, after: settings });
  return queue;
}

/** Changes the settings given, and answers the queue as it was and whether anything differed. */
export async function updateQueue(
  context: Context,
  reference: string,
  input: Input,
): Promise<{ queue: Queue; modified: boolean }> {
  if (Object.keys(input).length === 0) throw new UserError('no params');
  checkKeys(context, input, 'unknown param', 'unknown plugin');
  const settings = validate(queueSettings, input);
  const queue = await getQueue(context, reference);

  const { threads, paused, ...others } = settings;
  const stages = [{ $set: literals(others) }, ...threadsStages({ threads, paused })];
  // Without its setting, a tripped breaker would never be probed again.
  if (others.breaker === null) stages.push({ $unset: 'breaker_state' });
  const write = queueCollection(context).updateOne({ _id: queue._id }, stages);
  const { modifiedCount } = await underUniqueName(others.name, write);

  if (modifiedCount > 0) {
    context.signals.send('queues');
    const old = { ...settingsOf(queue), threads: configuredThreads(queue) };
    const before = pickBy(old, (_, key) => key in settings);
    const subject = queueName(queue);
    await recordChange(context, { action: 'queue.update', subject, before, after: settings });
  }
  return { queue, modified: modifiedCount > 0 };
}

/** Creates the config's `queues` that are missing. One that exists is the operator's to change. */
export async function createConfiguredQueues(context: Context): Promise<void> {
  const { queues } = validate(z.object({ queues: z.array(queueSettings) }), context.config);
  for (const [index, settings] of queues.entries()) {
    const { name } = settings;
    if (name && (await queueCollection(context).findOne({ name }))) continue;
    try {
      await createQueue(context, settings);
    } catch (error) {
      if (error instanceof NameTaken) continue;
      if (!(error instanceof UserError)) throw error;
      const details = Object.values(error.details).map(String);
      throw new UserError([`queues[${index}]: ${messageOf(error)}`, ...details].join(' '));
    }
  }
}
