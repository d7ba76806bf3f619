import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

const FOLDERS = ['Inbox', 'Sent', 'Drafts', 'Archive'];
const MS_PER_MESSAGE = 4;

/** Each has its chance in a thousand. */
const TROUBLES = [
  [25, () => `421 Too many connections from 192.0.2.${randomInt(1, 255)}, try again later`],
  [12, (mailbox) => `550 No such user: ${mailbox}`],
  [6, (mailbox) => `552 ${mailbox} is over its quota by ${randomInt(1, 900)} MB`],
  [3, () => `Checksum mismatch in /var/mail/spool/${randomInt(1e6)}.eml`],
];

export default async function run(task) {
  const { mailbox, messages } = task.params;
  const perFolder = Math.ceil(messages / FOLDERS.length);
  let copied = 0;
  for (const folder of FOLDERS) {
    const count = Math.min(perFolder, messages - copied);
    await sleep(count * MS_PER_MESSAGE, undefined, { signal: task.signal });
    copied += count;
    task.stdout(`${mailbox}/${folder}: copied ${count} messages\n`);
    task.progress(copied, messages);
  }
  const trouble = TROUBLES.find(([chance]) => randomInt(1000) < chance);
  if (trouble) throw new Error(trouble[1](mailbox));
  return { output: { copied } };
}
