// Starts a server and a second node on the demo's own data folder, and keeps them busy.
// Options, such as `--port 9000`, go to the server.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { topUp } from './workload.js';

const BIN = fileURLToPath(new URL('../bin/batchyard.js', import.meta.url));
const CONFIG = fileURLToPath(new URL('batchyard.yaml', import.meta.url));
const TOP_UP_MS = 5000;

const stopping = new AbortController();
const stop = () => stopping.abort();
process.on('SIGINT', stop).on('SIGTERM', stop);

/** Resolves with the server's address once it is ready, or with nothing if it ends first. */
function serve(node, ...options) {
  const args = [BIN, 'serve', '--config', CONFIG, '--node', node, ...options];
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'pipe'] });
  stopping.signal.addEventListener('abort', () => child.kill());

  const ready = new Promise((resolve) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        const { msg, url } = line.startsWith('{') ? JSON.parse(line) : { msg: line };
        if (msg.startsWith('Batchyard is ready')) resolve(url);
        else console.log(`${node}: ${msg}`);
      });
    }
  });
  const ended = once(child, 'close').then(([code]) => {
    process.exitCode ||= code ?? 0;
    // The second node may be killed, to see what the console makes of that.
    if (node === 'worker-1') stop();
  });
  return Promise.race([ready, ended]);
}

const url = await serve('worker-1', ...process.argv.slice(2));
if (!stopping.signal.aborted) {
  console.log(`The demo is running at ${url}. Ctrl-C stops it.`);
  void serve('worker-2', '--roles', 'node');
}
while (!stopping.signal.aborted) {
  await topUp(url).catch((error) => console.error(`cannot add tasks: ${error.message}`));
  await sleep(TOP_UP_MS, undefined, { signal: stopping.signal }).catch(() => {});
}
