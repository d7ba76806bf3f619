import { ObjectId } from 'mongodb';
import { forecast } from '../../src/queues/outlook/forecast.js';
import { whyQueueWaits } from '../../src/queues/outlook/why.js';

const MINUTE = 60_000;
const now = new Date('2030-01-31T12:00:30Z');
const ago = (ms) => new Date(now - ms);

function node({ process, ...report } = {}) {
  const lists = { broken_plugins: [], activequeues: [], ignorequeues: [] };
  const processes = [{ plugins: ['demo'], ...lists, ...process }];
  const stored = { _id: new ObjectId(), node: 'one' };
  return { node: stored, state: 'live', processes, maxthreads: null, running: 0, ...report };
}

function facts({ queue, summary, ...rest } = {}) {
  const named = { name: 'mail', plugin: 'demo' };
  const counts = { queued: 100, waiting: 0, running: 0, completed: 0, cancelled: 0, orphaned: 0 };
  return {
    queue: { _id: new ObjectId(), ...named, ...queue },
    summary: { id: 'id', ...named, threads: 5, ...counts, ...summary },
    now,
    nodes: [node()],
    minutes: [],
    ...rest,
  };
}

/** The roll-up of a minute, so many before the present one, in which tasks ended throughout. */
function minute(before, measures) {
  const at = ago(30_000 + before * MINUTE);
  return { at, first_end: at, last_end: new Date(Math.min(+at + MINUTE, now)), ...measures };
}

const heldFor = (ms) => ({ longest: [{ id: 'a', started: ago(ms) }], latest: ago(ms) });
const broken = { plugins: [], broken_plugins: [{ name: 'demo', error: 'no such file' }] };
const perl = node({ isPerl: true, processes: [] });
const heldByOne = { slots: { one: { held: 5 } } };
const leaseEndingIn = (ms) =>
  node({ process: { _id: 'one', length_ms: 30_000, expires: ago(-ms) } });

describe('why a queue waits', () => {
  test.each([
    ['paused', /is paused/, { summary: { paused: true, threads: 0 } }],
    ['no_threads', /no threads/, { summary: { threads: null } }],
    ['balancer', /balancer gives/, { summary: { threads: 0, balanced: true } }],
    ['no_nodes', /No node is running/, { nodes: [node({ state: 'dead', processes: [] })] }],
    ['no_plugin', /has the plugin demo/, { nodes: [node({ process: { plugins: [] } }), perl] }],
    ['broken_plugin', /no such file/, { nodes: [node({ process: broken })] }],
    ['not_served', /ignorequeues/, { nodes: [node({ process: { ignorequeues: ['mail'] } })] }],
    ['draining', /draining/, { nodes: [node({ state: 'draining' })] }],
    ['nodes_full', /at its maxthreads/, { nodes: [node({ maxthreads: 2, running: 2 })] }],
    ['not_due', /another 5 min/, { summary: { waiting: 100 }, nextDue: ago(-5 * MINUTE) }],
    ['silent_node', /stopped answering/, { queue: heldByOne, nodes: [leaseEndingIn(15_000)] }],
    ['threads_busy', /All 5 threads/, { summary: { running: 5 }, inHand: heldFor(900) }],
    ['long_tasks', /for 20 min/, { summary: { running: 5 }, inHand: heldFor(20 * MINUTE) }],
    [
      'breaker',
      /after 3 failures in a row, and tries one task in 40 s/,
      {
        queue: { breaker: { failures: 3 }, breaker_state: { probe_at: ago(-40_000) } },
        summary: { tripped_at: now },
      },
    ],
    [
      'rate_limit',
      /10 tasks in 1 min/,
      { queue: { rate_limit: '10/1m', rate_state: { grants: [{ at: now - 5000, count: 10 }] } } },
    ],
  ])('%s', (code, sentence, given) => {
    expect(whyQueueWaits(facts(given))).toMatchObject({
      code,
      sentence: expect.stringMatching(sentence),
      fix: { path: expect.stringMatching(/^\//) },
    });
  });

  test.each([
    ['it has no work', { summary: { queued: 0, threads: 0 } }],
    ['the node with its threads answers', { queue: heldByOne, nodes: [leaseEndingIn(26_000)] }],
    ['one node of two has room', { nodes: [node({ maxthreads: 1, running: 1 }), node()] }],
    ['a Perl node may have its plugin', { nodes: [perl], isPerlPlugin: true }],
  ])('there is no reason when %s', (_, given) => {
    expect(whyQueueWaits(facts(given))).toBeNull();
  });
});

describe('when a queue will finish', () => {
  const foresee = (given) => forecast(facts(given), whyQueueWaits(facts(given)));
  const steady = [minute(0, { succeeded: 60 }), minute(1, { succeeded: 111, failed: 10 })];

  test('follows the recent rate', () => {
    const summary = { queued: 4195, running: 5, completed: 4200 };
    expect(foresee({ summary, minutes: [...steady, minute(2, { succeeded: 9000 })] })).toEqual({
      state: 'running',
      text: 'done in about 35 min',
      progress: 0.5,
      per_second: 2,
      seconds_left: 2100,
    });
  });

  test('leaves out the time for which the queue stood still', () => {
    const minutes = [minute(0, { succeeded: 16 }), minute(6, { succeeded: 10 })];
    expect(foresee({ minutes }).per_second).toBe(0.5);
  });

  test('goes by the usual duration when tasks end rarely', () => {
    const total = { succeeded: 10, duration_ms: 300 * MINUTE };
    expect(foresee({ summary: { queued: 15, running: 5 }, total }).text).toBe('done in about 2 h');
  });

  test('promises no more than the rate limit allows', () => {
    const { text } = foresee({ queue: { rate_limit: '10/1m' }, minutes: steady });
    expect(text).toBe('done in about 10 min');
  });

  const flood = (before) => minute(before, { submitted: 500, succeeded: 100 });
  const stuck = {
    summary: { running: 5 },
    inHand: heldFor(30 * MINUTE),
    total: { succeeded: 10, duration_ms: 10_000, last_end: ago(30 * MINUTE) },
  };

  test.each([
    ['idle', 'with no tasks', { summary: { queued: 0 } }],
    ['done', 'with none left', { summary: { queued: 0, completed: 3 } }],
    ['paused', 'when paused', { summary: { paused: true } }],
    ['waiting', 'when nothing is due', { summary: { waiting: 100 } }],
    ['stalled', 'with no threads', { summary: { threads: 0 } }],
    ['stalled', 'when its tasks take far longer than usual', stuck],
    ['growing', 'when tasks keep coming faster', { minutes: [0, 1, 2].map(flood) }],
    ['running', 'after one upload that spans two minutes', { minutes: [0, 1].map(flood) }],
  ])('is %s %s', (state, _, given) => {
    expect(foresee(given).state).toBe(state);
  });
});
