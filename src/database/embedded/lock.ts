import { join } from 'node:path';

/** Runs `work` while no other process does so for this folder. A dead holder's lock expires. */
export async function withLock<T>(folder: string, work: () => Promise<T>): Promise<T> {
  // Loaded late because loading it installs signal handlers.
  const { default: lockfile } = await import('proper-lockfile');
  const release = await lockfile.lock(folder, {
    lockfilePath: join(folder, 'lock'),
    retries: { retries: 7200, factor: 1, minTimeout: 250 },
    // The default throws from a timer, which would end the process after a laptop's sleep.
    onCompromised: () => {},
  });
  try {
    return await work();
  } finally {
    await release().catch(() => {});
  }
}
