// The part of the driver's internals that `connection.ts` relies on. It ships no types for them.
declare module 'mongodb/lib/cmap/connection.js' {
  import { EventEmitter } from 'node:events';

  export class Connection extends EventEmitter {
    /** Set before `close` is emitted. */
    error: Error;
    writeCommand(command: unknown, options: unknown): Promise<void>;
  }
}
