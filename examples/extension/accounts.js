// A page for a collection of accounts: add one, search them, and queue a task for each.

const SHOWN = 20;

/**
 * @param {import('batchyard').Batchyard} batchyard
 * @param {{ collection: string, queue: string }} args
 */
export async function init(batchyard, { collection, queue }) {
  const accounts = batchyard.context.db.collection(collection);
  await accounts.createIndex({ name: 1 });

  batchyard.addViews('./views');
  batchyard.addMenuEntry({ label: 'Accounts', path: '/accounts' });

  async function list() {
    const latest = await accounts.find().sort({ _id: -1 }).limit(SHOWN).toArray();
    const names = latest.map(({ name }) => name);
    return { json: names, view: 'accounts/index', data: { names, queue } };
  }

  batchyard.addRoute({
    method: 'GET',
    path: '/accounts',
    summary: 'List the latest accounts',
    handle: list,
  });

  batchyard.addRoute({
    method: 'POST',
    path: '/accounts',
    summary: 'Add an account',
    form: list,
    async handle({ params: { name } }) {
      if (typeof name !== 'string' || !name.trim()) {
        throw new batchyard.errors.UserError('name is required');
      }
      await accounts.insertOne({ name });
      return { json: { name }, redirect: '/accounts', notice: `Added ${name}.` };
    },
  });

  batchyard.addRoute({
    method: 'GET',
    path: '/accounts/search',
    summary: 'Search the accounts by any indexed field',
    handle: (call) => batchyard.query(call, { collection, title: 'Search accounts' }),
  });

  batchyard.addRoute({
    method: 'POST',
    path: '/accounts/migrate',
    summary: 'Queue a task for each account that has none',
    handle: (call) =>
      batchyard.submit(call, {
        queue,
        collection,
        filter: {},
        params: { print: 'document.name' },
        unique_by: ['print'],
      }),
  });
}
