// mongod's log: the current file, and the one before it.
import { existsSync, renameSync } from 'node:fs';
import { copyFile, readFile, stat, truncate } from 'node:fs/promises';

const LARGEST_BYTES = 10 * 2 ** 20;

interface Entry {
  /** The severity. */
  s?: string;
  msg?: string;
  attr?: { error?: unknown; reason?: unknown };
}

export function setLogAside(logFile: string): void {
  if (existsSync(logFile)) renameSync(logFile, `${logFile}.1`);
}

/** Copies and truncates, since mongod keeps the file open. */
export async function rotateIfLarge(logFile: string): Promise<void> {
  if ((await stat(logFile)).size < LARGEST_BYTES) return;
  await copyFile(logFile, `${logFile}.1`);
  await truncate(logFile);
}

/** The last error in the log, which is usually why mongod ended. */
export async function lastComplaint(logFile: string): Promise<string | undefined> {
  const text = await readFile(logFile, 'utf8').catch(() => '');
  const lines = text.trim().split('\n').slice(-200);
  return lines.map(complaintIn).findLast(Boolean)?.slice(0, 500);
}

function complaintIn(line: string): string | undefined {
  let entry: Entry;
  try {
    entry = JSON.parse(line) as Entry;
  } catch {
    // The loader, the emulator and mongod's option parser write plain text.
    return line;
  }
  if (entry.s !== 'E' && entry.s !== 'F') return undefined;
  // A fatal error is followed by lines that say only that there was one.
  const detail = entry.attr?.error ?? entry.attr?.reason;
  if (detail === undefined) return undefined;
  return `${entry.msg}: ${typeof detail === 'string' ? detail : JSON.stringify(detail)}`;
}
