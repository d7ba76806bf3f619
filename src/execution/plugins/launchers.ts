import { isPerl } from '../../config/plugins.js';
import type { Context } from '../../database/context.js';
import type { Profile } from '../../nodes/leases.js';
import type { Watchdog } from '../processes/watchdog.js';
import { Launcher } from './launcher.js';

/** The plugins that this node is set up to run. */
export class Launchers {
  private readonly byName = new Map<string, Launcher>();

  constructor(
    private readonly context: Context,
    watchdog: Watchdog,
    private readonly onChange: () => void,
  ) {
    const { config, log } = context;
    for (const plugin of config.plugins) {
      if (isPerl(plugin) && config.task_runner === undefined) continue;
      this.byName.set(plugin.name, new Launcher(plugin, config, watchdog, log));
    }
  }

  get(name: string): Launcher | undefined {
    return this.byName.get(name);
  }

  /** Whether the plugin is ready to start tasks. A change in that is logged and made known. */
  async prepare(launcher: Launcher, isRerunnable: boolean): Promise<boolean> {
    const before = launcher.error;
    const isReady = await launcher.prepare(isRerunnable);
    const { error, plugin } = launcher;
    if (error !== before) {
      if (error) {
        this.context.log.error({ plugin: plugin.name }, `the plugin does not load: ${error}`);
      }
      this.onChange();
    }
    return isReady;
  }

  state(): Pick<Profile, 'plugins' | 'broken_plugins'> {
    const all = [...this.byName];
    return {
      plugins: all.filter(([, { error }]) => !error).map(([name]) => name),
      broken_plugins: all.flatMap(([name, { error }]) => (error ? [{ name, error }] : [])),
    };
  }

  reload(): void {
    for (const launcher of this.byName.values()) launcher.reload();
  }

  async stop(): Promise<void> {
    await Promise.all([...this.byName.values()].map((launcher) => launcher.stop()));
  }
}
