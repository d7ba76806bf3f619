// Usage: npm run chaos -- [--seed N] [--rounds N] [--sharded] [--plant]
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { MongoClient } from 'mongodb';
import { startReplicaSet, startShardedCluster, startStandalone } from '../support/cluster.js';
import { startServer } from '../support/process.js';
import { waitFor } from '../support/wait.js';
import { check } from './checker.js';
import { plantFault, PROCESS_FAULTS, REPLICA_SET_FAULTS } from './faults.js';
import { QUEUES, startLoad } from './load.js';
import { randomFrom } from './random.js';
import { findViolations } from './schedulers/check.js';
import { disturbSchedulers } from './schedulers/scenario.js';

const NODES = 3;
const LEASE_MS = 8000;
const PATIENCE = { timeout: 300_000, every: 500 };

const { values: options } = parseArgs({
  options: {
    seed: { type: 'string', default: '1' },
    rounds: { type: 'string', default: '3' },
    sharded: { type: 'boolean' },
    plant: { type: 'boolean' },
  },
});

function chooseTrial() {
  if (options.plant) return [startStandalone, { 'plant a fault': plantFault }];
  if (options.sharded) return [startShardedCluster, PROCESS_FAULTS];
  return [startReplicaSet, { ...PROCESS_FAULTS, ...REPLICA_SET_FAULTS }];
}

async function startWorld(cluster, client, journal) {
  const db = client.db('chaos');
  if (options.sharded) {
    await client.db('admin').command({ shardCollection: 'chaos.tasks', key: { _id: 'hashed' } });
  }
  const module = fileURLToPath(new URL('witness.js', import.meta.url));
  const queues = Object.entries(QUEUES);
  const config = {
    mongohost: cluster.url,
    database: db.databaseName,
    lease: `${LEASE_MS}ms`,
    plugins: [{ name: 'witness', module, env: { JOURNAL: journal } }],
    queues: queues.map(([name, settings]) => ({ name, plugin: 'witness', ...settings })),
  };
  // A start is refused while the database is electing, as it may be after the previous fault.
  const start = (settings) => waitFor(() => startServer({ ...config, ...settings }), PATIENCE);
  const startNode = (index) => start({ node: `node-${index}`, roles: ['node'] });
  const web = await start({ roles: ['web'] });
  const nodes = await Promise.all(Array.from({ length: NODES }, (_, index) => startNode(index)));
  const random = randomFrom(options.seed);
  return { cluster, db, web, nodes, startNode, random, freezes: [], leaseMs: LEASE_MS };
}

/** Each round does every fault once, in an order that follows from the seed. */
async function wreakHavoc(world, faults) {
  for (let round = 0; round < Number(options.rounds); round += 1) {
    for (const name of world.random.shuffle(Object.keys(faults))) {
      await sleep(world.random.between(2000, 4000));
      console.log(name);
      await faults[name](world);
    }
  }
}

async function countersAgree({ web, db }) {
  const queues = await (await fetch(`${web.url}/queues`)).json();
  for (const { name, succeeded, failed, orphaned, queued } of queues) {
    const count = (status) =>
      db.collection('tasks').countDocuments({ 'params.queue': name, status });
    const truth = [await count(1), await count(2), await count(-6), 0];
    if (String([succeeded, failed, orphaned, queued]) !== String(truth)) return false;
  }
  return true;
}

async function judge(world, accepted, journalFile) {
  const { db, web, nodes, freezes } = world;
  const stored = db.collection('tasks');
  const isSettled = async () => !(await stored.findOne({ status: { $in: [-4, -2, -1, 0] } }));
  // If they never settle, the checker names the tasks.
  await waitFor(isSettled, PATIENCE).catch(() => {});
  const faults = [...nodes, web]
    .filter((each) => !each.isRunning())
    .map((each) => `a process exited:\n${each.log()}`);
  await Promise.all(nodes.map((node) => node.stop()));
  await waitFor(() => countersAgree(world), PATIENCE).catch(() =>
    faults.push('the counters stay wrong'),
  );

  const tasks = await stored.find().toArray();
  const journal = readFileSync(journalFile, 'utf8')
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
  const count = (status) => tasks.filter((task) => task.status === status).length;
  const starts = journal.filter(({ event }) => event === 'start').length;
  console.log(`${tasks.length} tasks started ${starts} times`);
  console.log(
    `${count(1)} succeeded, ${count(2)} failed as they were told to, ${count(-6)} orphaned`,
  );
  return [...faults, ...check({ queues: QUEUES, accepted, tasks, journal, freezes })];
}

async function trySchedulers({ url: mongohost }) {
  console.log('kill -9 and freeze schedulers');
  const seconds = 20 * Number(options.rounds);
  const result = await disturbSchedulers({ mongohost, seed: Number(options.seed), seconds });
  const { kill, freeze } = result.faults;
  console.log(`${result.tasks.length} scheduled runs through ${kill} kills and ${freeze} freezes`);
  return findViolations(result);
}

const folder = mkdtempSync(join(tmpdir(), 'batchyard-chaos-'));
const journal = join(folder, 'journal');
writeFileSync(journal, '');
const [startCluster, faults] = chooseTrial();
const cluster = await startCluster();
const client = await MongoClient.connect(cluster.url);
let world;
const killAll = () =>
  world && [world.web, ...world.nodes].forEach((each) => each.signal('SIGKILL'));
process.on('exit', killAll);
try {
  world = await startWorld(cluster, client, journal);
  const stopLoad = startLoad(world.web.url, randomFrom(`${options.seed} load`));
  await wreakHavoc(world, faults);
  const breaches = await judge(world, await stopLoad(), journal);
  await world.web.stop();
  if (!options.plant) breaches.push(...(await trySchedulers(cluster)));

  for (const breach of breaches.slice(0, 20)) console.log(`BREACH: ${breach}`);
  console.log(`seed ${options.seed}: ${breaches.length} breaches`);
  const isCaught = breaches.some((breach) => breach.includes('ran again unasked'));
  if (options.plant) console.log(`the planted fault was ${isCaught ? 'caught' : 'MISSED'}`);
  process.exitCode = (options.plant ? isCaught : breaches.length === 0) ? 0 : 1;
} finally {
  killAll();
  await client.close();
  await cluster.stop();
  rmSync(folder, { recursive: true });
}
