import { rm } from 'node:fs/promises';

export default async function tearDown() {
  if (!globalThis.testServer) return;
  const { server, dataDir } = globalThis.testServer;
  await server.leave();
  await rm(dataDir, { recursive: true, force: true });
  // In watch mode the next run happens in this same process.
  delete globalThis.testServer;
  delete process.env.TEST_MONGO_URL;
}
