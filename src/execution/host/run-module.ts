import { inspect } from 'node:util';
import type { Plugin, PluginResult, PluginTask } from '../plugins/types.js';
import type { Ending } from './protocol.js';

function retryOf({ retry, retry_delay }: PluginResult): Pick<Ending, 'retry' | 'retry_delay'> {
  return retry === 'later' || retry === 'never' ? { retry, retry_delay } : {};
}

const FRAME = /\n +at .*:\d+:\d+\)?/g;
const OWN_FRAMES = [new URL('.', import.meta.url).href, 'async_hooks:', 'node:internal/timers:'];

/** The frames that called the plugin are the same in every trace, and would bury its own. */
function traceOf(thrown: unknown): string {
  return inspect(thrown).replace(FRAME, (frame) =>
    OWN_FRAMES.some((place) => frame.includes(place)) ? '' : frame,
  );
}

export function thrownEnding(task: PluginTask<unknown>, thrown: unknown): Ending {
  // After an abort, the throw is only the plugin's way of stopping.
  if (!task.signal.aborted) {
    task.stderr(`${typeof thrown === 'string' ? thrown : traceOf(thrown)}\n`);
  }
  const error = thrown instanceof Error ? thrown.message || thrown.name : inspect(thrown);
  return { status: 2, error, ...retryOf(Object(thrown) as PluginResult) };
}

function returnedEnding(task: PluginTask<unknown>, result: unknown): Ending {
  if (result == null) return {};
  if (typeof result !== 'object' || Array.isArray(result)) {
    throw new Error(`the plugin returned ${inspect(result)}; it must return an object or nothing`);
  }
  const { stdout, stderr, output, error } = result as PluginResult;
  if (stdout != null) task.stdout(stdout);
  if (stderr != null) task.stderr(stderr);

  const retry = retryOf(result);
  const status = (result as PluginResult).status ?? (retry.retry ? 2 : 1);
  if (!Number.isInteger(status) || status < 1 || status >= 2 ** 31) {
    throw new Error(`the plugin returned the status ${inspect(status)}; it must be 1 or more`);
  }
  return { status, output, error: error == null ? undefined : String(error), ...retry };
}

export async function runModule(
  task: PluginTask<unknown>,
  plugin: Plugin<unknown>,
): Promise<Ending> {
  try {
    return returnedEnding(task, await plugin(task));
  } catch (thrown) {
    return thrownEnding(task, thrown);
  }
}
