#!/usr/bin/env node
// Does to the database what Disbatch's task_runner does, in the same steps.
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { parseArgs } from 'node:util';
import { MongoClient, ObjectId } from 'mongodb';

const text = { type: 'string' };
const { values } = parseArgs({
  options: { config: text, task: text, gfs: text, quiet: { type: 'boolean' } },
});
const { mongohost, database } = JSON.parse(readFileSync(values.config, 'utf8'));
const client = new MongoClient(mongohost);
const tasks = client.db(database).collection('tasks');
const ours = { _id: new ObjectId(values.task), node: hostname() };

const task = await tasks.findOneAndUpdate({ ...ours, status: -1 }, { $set: { status: 0 } });
if (!task) throw new Error('the task is not claimed for this host');
if (task.params.die) process.kill(process.pid, 'SIGKILL');

const { status = 1, stderr = null } = task.params;
await tasks.updateOne({ ...ours, status: 0 }, { $set: { status } });
console.error('chatter that belongs in no task');
const output = { stdout: `gfs ${values.gfs}`, stderr, complete: true };
await tasks.updateOne({ ...ours, status }, { $set: output });
await client.close();
