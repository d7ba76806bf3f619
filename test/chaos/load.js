import { setTimeout as sleep } from 'node:timers/promises';

export const QUEUES = {
  once: { threads: 8, max_attempts: 1 },
  retried: { threads: 8, max_attempts: 3, retry_delay: '200ms' },
  narrow: { threads: 1, max_attempts: 2, retry_delay: '0s' },
};

const PER_SUBMISSION = { once: 8, retried: 6, narrow: 1 };
const EVERY_MS = 1000;

/** Keeps submitting tasks until it is stopped. Stopping answers the names that were accepted. */
export function startLoad(url, random) {
  const accepted = [];
  let count = 0;
  let isStopped = false;

  async function submit(queue, size) {
    const params = Array.from({ length: size }, () => ({
      queue,
      name: `task-${(count += 1)}`,
      ms: random.pick([0, 0, 50, 200, 200, 500, 1000, 4000]) / (queue === 'narrow' ? 4 : 1),
      failures: random.pick([0, 0, 0, 0, 1, 2]),
    }));
    const body = JSON.stringify({ queue, params, unique_by: ['name'] });
    const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body };
    // As a careful client does: the same submission again, until it is acknowledged.
    for (;;) {
      const reply = await fetch(`${url}/tasks`, request);
      const text = await reply.text();
      if (reply.ok) break;
      if (reply.status !== 503) throw new Error(`POST /tasks answered ${reply.status}: ${text}`);
    }
    accepted.push(...params.map(({ name }) => name));
  }

  const running = (async () => {
    while (!isStopped) {
      for (const [queue, size] of Object.entries(PER_SUBMISSION)) await submit(queue, size);
      await sleep(EVERY_MS);
    }
  })();

  return async () => {
    isStopped = true;
    await running;
    return accepted;
  };
}
