import type { MongoClientOptions } from 'mongodb';
import { Connection } from 'mongodb/lib/cmap/connection.js';

/**
 * While it sends a command, the driver does not notice its connection closing: it waits for ever
 * for the socket to drain, or throws the socket's own error, which it does not retry. This one
 * fails with the network error that closed it, as the driver does while it waits for a reply.
 */
class WatchfulConnection extends Connection {
  override writeCommand(command: unknown, options: unknown): Promise<void> {
    return new Promise((resolve, reject) => {
      const onClose = (): void => reject(this.error);
      this.once('close', onClose);
      void super
        .writeCommand(command, options)
        .then(resolve, reject)
        .finally(() => this.off('close', onClose));
    });
  }
}

/** The driver keeps this option and the class to itself, so package.json fixes its version. */
export const WATCHFUL = { connectionType: WatchfulConnection } as MongoClientOptions;
