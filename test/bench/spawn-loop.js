// Prints how many times a second a bare Node process can run `true`, 100 at once.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { callRate } from './measure.js';

const run = () => once(spawn('true'), 'close');
await callRate(200, 100, run);
console.log(await callRate(Number(process.argv[2]), 100, run));
