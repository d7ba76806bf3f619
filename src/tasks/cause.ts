import { createHash } from 'node:crypto';

export interface Cause {
  /** Stored on each task as `cause`. */
  key: string;
  /** The error without what differs from task to task. */
  message: string;
}

const MAX_ERROR_LENGTH = 500;

/** The line of a failed task's output that best says what went wrong. Pass the output's end. */
export function errorLine(status: number, stderr: string, stdout: string): string {
  const lastLine = (text: string): string | undefined =>
    text
      .split('\n')
      .map((line) => line.trim())
      .findLast((line) => line !== '' && !line.startsWith('at '));
  return clipError(lastLine(stderr) ?? lastLine(stdout) ?? `status ${status}`);
}

export function clipError(text: string): string {
  return text.slice(0, MAX_ERROR_LENGTH).replace(/\p{Surrogate}/gu, '');
}

export function causeOf(error: string): Cause {
  const message = error.replace(/\d{4,}/g, '<number>');
  return { key: createHash('sha256').update(message).digest('hex').slice(0, 16), message };
}
