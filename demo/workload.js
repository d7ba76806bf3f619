import { randomInt } from 'node:crypto';

const TEAMS = ['sales', 'support', 'billing', 'legal', 'press', 'jobs', 'orders', 'research'];
const EVENTS = ['order.paid', 'order.shipped', 'invoice.sent', 'account.closed'];

const pick = (list) => list[randomInt(list.length)];

/** For each queue: how many tasks to add, given how many are queued, and the params of one. */
const WORK = {
  mailboxes: {
    wanted: (queued) => (queued === 0 ? 10_000 : 0),
    params: (index) => ({
      mailbox: `${pick(TEAMS)}-${index + 1}@example.com`,
      messages: randomInt(100, 1800),
    }),
  },
  thumbnails: {
    wanted: (queued) => (queued < 10 ? randomInt(40, 200) : 0),
    params: () => ({
      image: `/uploads/${randomInt(1e6)}.jpg`,
      sleep: randomInt(400, 2500),
      fail: 'The image server answered 503',
      fail_rate: 0.05,
    }),
  },
  webhooks: {
    wanted: (queued) => (queued < 20 ? 120 : 0),
    params: () => ({ event: pick(EVENTS), sleep: randomInt(50, 600), print: '200 OK' }),
  },
  'cold-storage': {
    wanted: (queued) => (queued === 0 ? 240 : 0),
    params: (index) => ({ volume: `vol-${index + 1}`, sleep: 8000, steps: 8 }),
  },
};

async function call(url, body) {
  const post = { method: 'POST', headers: { 'Content-Type': 'application/json' } };
  const response = await fetch(url, body && { ...post, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** Gives more work to the queues that are running out, through the same API as any script. */
export async function topUp(url) {
  for (const { name, queued } of await call(`${url}/queues`)) {
    const length = WORK[name]?.wanted(queued);
    if (!length) continue;
    const params = Array.from({ length }, (_, index) => WORK[name].params(index));
    await call(`${url}/tasks`, { queue: name, params });
  }
}
