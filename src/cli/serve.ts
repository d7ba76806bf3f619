import type { Command } from 'commander';
import { createLog } from '../common/log.js';
import { Shutdown } from '../common/shutdown.js';
import { loadConfig } from '../config/load.js';
import { ROLES } from '../config/schema.js';

interface ServeOptions {
  config?: string;
  host?: string;
  port?: string;
  node?: string;
  roles?: string[];
}

async function serve({ config: file, ...overrides }: ServeOptions): Promise<void> {
  const config = loadConfig(file, overrides);
  const log = createLog(config.log);
  for (const note of config.notes) log.warn(note);
  // Loaded here so that the other commands start quickly.
  const { openDatabase } = await import('../database/open.js');
  const { startRoles } = await import('../library/roles.js');
  const { checkExposure } = await import('../web/listen.js');
  // Before the database starts, which may take a while.
  if (config.roles.includes('web')) checkExposure(config);

  const shutdown = new Shutdown();
  const roles = await shutdown.onFailure(async () => {
    const connection = await openDatabase(config, log);
    shutdown.add(() => connection.close());
    return shutdown.own(await startRoles(connection));
  });

  process.on('SIGHUP', () => roles.reloadPlugins());
  const stopRequested = new Promise<void>((resolve) => {
    let firstAt: number | undefined;
    const onSignal = (): void => {
      firstAt ??= performance.now();
      // npm passes on the Ctrl-C that the terminal has already sent us.
      if (performance.now() - firstAt > 300) roles.interrupt();
      resolve();
    };
    process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
  });
  const { url } = roles;
  const where = url ? ` at ${url}` : '';
  log.info({ url, node: config.node, roles: config.roles }, `Batchyard is ready${where}`);

  await stopRequested;
  log.info('stopping');
  await shutdown.stop();
  log.info('stopped');
  // Work abandoned to an outage may still be waiting for the database.
  process.exit();
}

export function addServeCommand(program: Command): void {
  program
    .command('serve')
    .description('run the console, the API, a node, the balancer and the scheduler')
    .option('--config <file>', 'config file (default: batchyard.yaml or .json, if there is one)')
    .option('--host <address>', 'address to listen on (default: 127.0.0.1)')
    .option('--port <number>', 'port to listen on (default: 8080)')
    .option('--node <name>', "this node's name (default: the host's)")
    .option('--roles <list>', `some of ${ROLES.join(',')} (default: all)`, (list) =>
      list.split(','),
    )
    .action(serve);
}
