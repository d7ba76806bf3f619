import { createHash } from 'node:crypto';
import { chmod, lstat, mkdir, realpath } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { messageOf, UserError } from '../../common/errors.js';

/** Short enough for a socket's address, with nothing that mongod or a URL would take apart. */
const FIT_FOR_SOCKETS = /^[\w./-]{1,85}$/;

/** Where the embedded server of one data folder keeps things. */
export interface Layout {
  dataDir: string;
  dbPath: string;
  logFile: string;
  pidFile: string;
  socketDir: string;
  mongodSocket: string;
  keeperSocket: string;
}

export async function layoutOf(folder: string): Promise<Layout> {
  const dataDir = await realpath(folder).catch(() => resolve(folder));
  const socketDir = socketDirOf(dataDir);
  return {
    dataDir,
    dbPath: join(dataDir, 'db'),
    logFile: join(dataDir, 'mongod.log'),
    pidFile: join(dataDir, 'mongod.pid'),
    socketDir,
    mongodSocket: join(socketDir, 'mongod.sock'),
    keeperSocket: join(socketDir, 'keeper.sock'),
  };
}

function socketDirOf(dataDir: string): string {
  const inside = join(dataDir, 'run');
  if (FIT_FOR_SOCKETS.test(inside)) return inside;
  // Not TMPDIR: every process must arrive at the same place, whatever its environment.
  const hash = createHash('sha256').update(dataDir).digest('hex').slice(0, 24);
  return `/tmp/batchyard-${hash}`;
}

/** Makes the folders. The server has no password, so their mode is what keeps other users out. */
export async function createLayout(folder: string): Promise<Layout> {
  try {
    await mkdir(join(folder, 'db'), { recursive: true, mode: 0o700 });
    const layout = await layoutOf(folder);
    await mkdir(layout.socketDir, { recursive: true, mode: 0o700 });
    await checkOwner(layout);
    await chmod(layout.socketDir, 0o700);
    return layout;
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(`The data folder ${folder} cannot be used: ${messageOf(error)}`);
  }
}

/** Refuses sockets that another user could have put there. */
export async function checkOwner({ dataDir, socketDir }: Layout): Promise<void> {
  const found = await lstat(socketDir).catch(() => undefined);
  if (!found || (found.isDirectory() && found.uid === process.getuid?.())) return;
  throw new UserError(
    `The embedded MongoDB of ${dataDir} needs ${socketDir} to be a folder of this user's own. ` +
      'Run Batchyard as the user who owns it, or choose another data_dir.',
  );
}
