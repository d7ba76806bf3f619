import { connect, type Socket } from 'node:net';

/** A connection to a Unix socket, or undefined if nothing is listening there. */
export function tryConnect(path: string): Promise<Socket | undefined> {
  return new Promise((resolve) => {
    const socket = connect(path, () => resolve(socket));
    // The listener stays: a later error needs no more handling than the close that follows it.
    socket.on('error', () => resolve(undefined));
  });
}

export async function isListening(path: string): Promise<boolean> {
  const socket = await tryConnect(path);
  socket?.destroy();
  return socket !== undefined;
}
