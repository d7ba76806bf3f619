import { MongoServerError, type Document, type IndexDescription } from 'mongodb';
import { messageOf } from '../common/errors.js';
import type { Log } from '../common/log.js';
import type { Config } from '../config/schema.js';
import { PREFIX, type Database } from './database.js';
import { isDuplicate, outlastOutage } from './outage.js';
import { SIGNALS } from './signals.js';

const NAMESPACE_EXISTS = 48;
const INDEX_CONFLICTS = new Set<unknown>([85, 86]);
/** With more tasks than this, the start does not wait for their indexes. */
const FEW_TASKS = 5000;

const CAPPED = {
  [SIGNALS]: { size: 2 ** 20, max: 500 },
  [`${PREFIX}audit`]: { size: 64 * 2 ** 20 },
  [`${PREFIX}audit_submissions`]: { size: 16 * 2 ** 20 },
};

// Indexes keep their default names, because Disbatch parses them.
export const BY_QUEUE = { queue: 1, status: 1, _id: 1 };
export const BY_NODE = { node: 1, status: 1, queue: 1, _id: 1 };
export const BY_PRIORITY = { queue: 1, priority: -1, _id: 1 };
export const BY_RUN_AT = { run_at: 1 };
export const BY_PARAM = { 'params.$**': 1, _id: 1 };
export const BY_SCHEDULE = { 'schedule.id': 1, _id: 1 };
export const BY_CAUSE = { queue: 1, cause: 1, _id: 1 };

/** Query options that name an index of `tasks`, which spares the planner from trying the others. */
export function hint(db: Database, index: Document): { hint?: Document } {
  return db.hasTaskIndexes ? { hint: index } : {};
}

const present = { $exists: true };

const TASK_INDEXES: IndexDescription[] = [
  { key: BY_QUEUE },
  { key: BY_NODE },
  { key: BY_PRIORITY, partialFilterExpression: { priority: present, status: -2 } },
  { key: BY_RUN_AT, partialFilterExpression: { status: -4 } },
  { key: BY_CAUSE, partialFilterExpression: { cause: present } },
  { key: BY_SCHEDULE, partialFilterExpression: { 'schedule.id': present } },
  { key: { 'schedule.id': 1, mtime: 1 }, partialFilterExpression: { 'schedule.id': present } },
];

const PARAM_INDEXES: IndexDescription[] = [
  { key: BY_PARAM },
  {
    key: { 'dotted_params.path': 1, 'dotted_params.value': 1, _id: 1 },
    partialFilterExpression: { 'dotted_params.path': present },
  },
];

const EXPIRY = { key: { expires: 1 }, expireAfterSeconds: 0 };

const OTHER_INDEXES: Record<string, IndexDescription[]> = {
  queues: [{ key: { name: 1 }, unique: true }],
  nodes: [{ key: { node: 1 }, unique: true }],
  'tasks.files': [{ key: { filename: 1, 'metadata.task_id': 1 } }],
  'tasks.chunks': [{ key: { files_id: 1, n: 1 }, unique: true }],
  [`${PREFIX}schedules`]: [
    { key: { 'summary.wake_at': 1 }, sparse: true },
    { key: { 'state.lock.task': 1, 'state.lock.inserted': 1 }, sparse: true },
    { key: { 'state.retry_count': 1 } },
    { key: { 'summary.status': 1 } },
    { key: { queue: 1 } },
    { key: { key: 1 } },
    { key: { retention_days: 1 }, sparse: true },
    { key: { 'origin.key': 1 }, unique: true, sparse: true },
  ],
  [`${PREFIX}jobs`]: [{ key: { name: 1 }, unique: true }],
  [`${PREFIX}causes`]: [{ key: { queue: 1, count: -1 } }],
  [`${PREFIX}activity`]: [
    { key: { span: 1, at: 1 } },
    { key: { queue: 1, span: 1, at: 1 } },
    EXPIRY,
  ],
  [`${PREFIX}batches`]: [{ key: { sha256: 1 } }],
  [`${PREFIX}deleted_queues`]: [EXPIRY],
  [`${PREFIX}uploads`]: [EXPIRY],
  [`${PREFIX}uploads.pieces`]: [EXPIRY],
};

async function createCapped(db: Database, name: string, limits: { size: number }): Promise<void> {
  try {
    await db.mongo.createCollection(name, { capped: true, ...limits });
  } catch (error) {
    if (!(error instanceof MongoServerError && error.code === NAMESPACE_EXISTS)) throw error;
  }
}

async function createIndexes(
  db: Database,
  log: Log,
  name: string,
  indexes: IndexDescription[],
): Promise<void> {
  try {
    await db.collection(name).createIndexes(indexes);
  } catch (error) {
    // Disbatch lets names repeat until its first node starts, and operators add indexes by hand.
    const isConflict = error instanceof MongoServerError && INDEX_CONFLICTS.has(error.code);
    if (!isConflict && !isDuplicate(error)) throw error;
    if (indexes.length === 1) return log.warn(`cannot index ${name}: ${messageOf(error)}`);
    for (const index of indexes) await createIndexes(db, log, name, [index]);
  }
}

/** Creates the collections and indexes that are missing. */
export async function prepareLayout(db: Database, config: Config, log: Log): Promise<void> {
  const indexTasks = async (): Promise<void> => {
    const indexes = [...TASK_INDEXES, ...(config.index_params ? PARAM_INDEXES : [])];
    await createIndexes(db, log, 'tasks', indexes);
    db.hasTaskIndexes = true;
  };

  await Promise.all([
    ...Object.entries(CAPPED).map(([name, limits]) => createCapped(db, name, limits)),
    ...Object.entries(OTHER_INDEXES).map(([name, list]) => createIndexes(db, log, name, list)),
  ]);
  if ((await db.collection('tasks').estimatedDocumentCount()) <= FEW_TASKS) return indexTasks();
  outlastOutage(indexTasks).catch((error) => log.warn(`cannot index tasks: ${messageOf(error)}`));
}
