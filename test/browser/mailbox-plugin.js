// Of every hundred mailboxes, three meet a busy server once, and one does not exist.
export default function run({ params: { mailbox, size }, attempt }) {
  const place = Number(/\d+/.exec(mailbox)[0]) % 100;
  if (place === 0) throw new Error(`550 No such user: ${mailbox}`);
  if (place <= 3 && attempt === 1) throw new Error(`421 Busy, try again in ${size} seconds`);
  return { stdout: `copied ${mailbox}\n` };
}
