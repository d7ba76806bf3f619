import fc from 'fast-check';
import { BSON, Long, ObjectId } from 'mongodb';
import { parseJson, plain, toJson } from '../../src/common/json.js';
import { useYard } from '../support/yard.js';

const yard = useYard();
let queues = 0;

async function newQueue() {
  const name = `queue ${(queues += 1)}`;
  const { body } = await yard.http.post('/queues').send({ name, plugin: 'demo' }).expect(200);
  const _id = new ObjectId(body.id.$oid);
  const tasks = (options) =>
    yard.mongo.collection('tasks').find({ queue: _id }, options).sort({ _id: 1 }).toArray();
  const post = (fields) =>
    yard.http
      .post('/tasks')
      .type('json')
      .send(toJson({ queue: name, ...fields }));
  return { _id, name, tasks, post };
}

const insertedOf = ({ body }) => body['MongoDB::InsertManyResult'].inserted;
const numbered = (count) => Array.from({ length: count }, (_, n) => ({ n }));

describe('a list of params', () => {
  test('makes a task of each, in order, and names them all in the reply', async () => {
    const queue = await newQueue();
    const reply = await queue.post({ params: numbered(2001) }).expect(200);
    const tasks = await queue.tasks();
    expect(tasks.map(({ params }) => params)).toEqual(numbered(2001));
    expect(insertedOf(reply)).toEqual(tasks.map(({ _id }, index) => ({ _id: plain(_id), index })));
    expect(reply.body).toMatchObject({ batch: String(tasks[0].batch), created: 2001 });
    expect((await yard.http.get(`/queues/${queue._id}`)).body.queued).toBe(2001);
  });

  test('keeps any params exactly', async () => {
    const key = fc.oneof(fc.string({ unit: 'grapheme' }), fc.constantFrom('a.b', '$set', '$oid'));
    const values = [fc.string({ unit: 'binary' }), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)];
    const object = fc.object({ key, values: [...values, fc.boolean(), fc.constant(null)] });
    const text = toJson(fc.sample(fc.record({ value: object }), { seed: 1, numRuns: 200 }));
    const queue = await newQueue();
    await queue.post({ params: parseJson(text) }).expect(200);
    const stored = await queue.tasks();
    expect(toJson(stored.map(({ params }) => params))).toBe(text);
  });

  test.each([
    ['{"n":18446744073709551616}', 'the integer 18446744073709551616 does not fit in 64 bits'],
    ['{"n":1e999}', 'the number 1e999 does not fit a double'],
    ['{"a":{"b\\u0000":1}}', 'task 2: "params.a.b\\u0000" cannot be stored'],
    ['{"a":["\\ud800"]}', 'task 2: "params.a.0" cannot be stored: it is not valid Unicode'],
    ['{"_bsontype":"Code"}', 'its name is reserved'],
    [`{"a":${'['.repeat(70)}${']'.repeat(70)}}`, 'nested more than 64 levels'],
  ])('refuses %s by name and queues nothing', async (bad, error) => {
    const queue = await newQueue();
    const text = `{"queue":"${queue.name}","params":[{"ok":1},${bad}]}`;
    const { body } = await yard.http.post('/tasks').type('json').send(text).expect(400);
    expect(body.error).toContain(error);
    expect(await queue.tasks()).toEqual([]);
  });

  test('refuses params over the size limit', async () => {
    const queue = await newQueue();
    const { body } = await queue.post({ params: { text: 'x'.repeat(4 * 2 ** 20) } }).expect(413);
    expect(body.error).toMatch(/^task 1: params take \d+ bytes, and the limit is 4194304$/);
  });

  test('takes a time and a priority', async () => {
    const queue = await newQueue();
    const run_at = '2999-01-01T02:00:00+02:00';
    await queue.post({ params: { n: 1 }, run_at, priority: 5 }).expect(200);
    await queue.post({ params: { n: 2 }, run_at: 1000 }).expect(200);
    expect(await queue.tasks()).toMatchObject([
      { status: -4, run_at: new Date(run_at), priority: 5 },
      { status: -2 },
    ]);
    const { body } = await queue.post({ params: { n: 3 }, run_at: '2999-01-01 02:00' }).expect(400);
    expect(body.error).toMatch(/^run_at/);
  });
});

describe('unique_by', () => {
  test('concurrent resubmissions of a half-loaded batch create only what is missing', async () => {
    const queue = await newQueue();
    const params = numbered(1200);
    await queue.post({ params: params.slice(0, 500), unique_by: ['n'] }).expect(200);
    const orders = [params, params.toReversed(), params];
    const replies = await Promise.all(
      orders.map((order) => queue.post({ params: order, unique_by: ['n'] }).expect(200)),
    );

    const tasks = await queue.tasks();
    expect(tasks.map((task) => task.params.n).sort((a, b) => a - b)).toEqual([...params.keys()]);
    expect((await yard.http.get(`/queues/${queue._id}`)).body.queued).toBe(1200);
    const reported = replies.flatMap(insertedOf).map(({ _id }) => _id.$oid);
    expect(reported.sort()).toEqual(tasks.slice(500).map(({ _id }) => String(_id)));
  });

  test('leaves out repeats within one submission, and needs the field in every row', async () => {
    const queue = await newQueue();
    const params = [{ a: 1, b: 1 }, { a: '1' }, { a: 1, b: 2 }];
    const reply = await queue.post({ params, unique_by: 'a' }).expect(200);
    expect(reply.body).toMatchObject({ created: 2, duplicates: 1 });
    expect((await queue.tasks()).map((task) => task.params)).toEqual(params.slice(0, 2));
    const { body } = await queue.post({ params, unique_by: ['b'] }).expect(400);
    expect(body.error).toBe('task 2: unique_by names "b", which is missing');
  });

  test('finishes a task whose key was taken just before a crash', async () => {
    const queue = await newQueue();
    const first = await queue.post({ params: { a: 1 }, unique_by: ['a'] });
    await yard.mongo.collection('tasks').deleteMany({ queue: queue._id });
    const second = await queue.post({ params: { a: 1 }, unique_by: ['a'] });
    expect(insertedOf(second)).toEqual(insertedOf(first));
    expect(await queue.tasks()).toHaveLength(1);
  });
});
