import { fork, type ChildProcess } from 'node:child_process';
import type { Readable } from 'node:stream';
import { packageFile } from '../../common/package-files.js';
import type { PluginConfig } from '../../config/plugins.js';
import { STREAMS, type StreamName } from '../../tasks/task.js';
import { FRAME_PIPE, frameReader } from '../host/protocol.js';
import type { Frame, HostSettings, Message } from '../host/protocol.js';
import { signalTree, TAG_VARIABLE, type Tree } from '../processes/tree.js';
import type { Watchdog } from '../processes/watchdog.js';
import { pluginEnvironment } from './environment.js';

const MAIN = packageFile('dist/execution/host/main.js');
/** Something that escaped the kill may hold the pipes open for ever. */
const PIPES_CLOSE_WITHIN_MS = 2000;

export interface HostOptions {
  plugin: PluginConfig;
  watchdog: Watchdog;
  killGraceMs: number;
  endsWithLease: boolean;
}

interface Listeners {
  onFrame: (frame: Frame) => void;
  /** What was written straight to the process's own descriptors. */
  onOutput: (stream: StreamName, bytes: Buffer) => void;
}

/** The operating system's side of a plugin host: its pipes, its descendants and its end. */
export class HostProcess {
  /** Resolves with how it ended, once nothing of it runs and all that it wrote has been read. */
  readonly ended: Promise<string>;
  hasExited = false;
  private readonly child: ChildProcess;
  private readonly tree: Tree;

  constructor({ plugin, watchdog, killGraceMs, endsWithLease }: HostOptions, listeners: Listeners) {
    const tag = watchdog.newTag();
    const settings: HostSettings = { module: plugin.module, killGraceMs };
    const child = fork(MAIN, [JSON.stringify(settings), plugin.name], {
      cwd: plugin.cwd,
      env: { ...pluginEnvironment(plugin), [TAG_VARIABLE]: tag },
      execArgv: [],
      detached: true,
      serialization: 'advanced',
      stdio: ['ignore', 'pipe', 'pipe', 'pipe', 'ipc'],
    });
    this.child = child;
    this.tree = { tag, group: child.pid };
    const unwatch = watchdog.watch({ ...this.tree, endsWithLease });

    // A process that could not be started has no pipes.
    (child.stdio?.[FRAME_PIPE] as Readable | undefined)?.on('data', frameReader(listeners.onFrame));
    for (const name of STREAMS) {
      child[name]?.on('data', (bytes: Buffer) => listeners.onOutput(name, bytes));
    }

    this.ended = new Promise<string>((resolve) => {
      child.on('error', ({ message }) => resolve(`could not start in ${plugin.cwd}: ${message}`));
      child.once('exit', (code, signal) => {
        this.hasExited = true;
        signalTree(this.tree, 'SIGKILL');
        const how = signal ? `was killed by ${signal}` : `exited with code ${code}`;
        child.once('close', () => resolve(how));
        setTimeout(resolve, PIPES_CLOSE_WITHIN_MS, how).unref();
      });
    }).finally(() => {
      this.hasExited = true;
      unwatch();
    });
  }

  send(message: Message): void {
    // A send fails only if the process has ended, which `ended` reports.
    if (this.child.connected) this.child.send(message, () => undefined);
  }

  /** Asks the processes that it started to end. The host itself ignores this. */
  terminateChildren(): void {
    if (!this.hasExited) signalTree(this.tree, 'SIGTERM');
  }

  kill(): void {
    if (!this.hasExited) signalTree(this.tree, 'SIGKILL');
  }
}
