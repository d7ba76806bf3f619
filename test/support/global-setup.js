// One embedded server for the whole run. Jest loads this file untransformed, so it uses the build.
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createLog } from '../../dist/common/log.js';
import { joinEmbeddedServer } from '../../dist/database/embedded/server.js';

export default async function setUp() {
  if (process.env.TEST_MONGO_URL) return;
  const dataDir = await mkdtemp(join(tmpdir(), 'batchyard-test-'));
  const log = createLog({ level: 'info', format: 'text' });
  const server = await joinEmbeddedServer({ dataDir, mayStart: true, log });
  process.env.TEST_MONGO_URL = server.url;
  globalThis.testServer = { server, dataDir };
}
