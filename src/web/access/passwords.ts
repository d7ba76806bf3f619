import { createHmac, randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { Log } from '../../common/log.js';
import { matchesHash } from '../../config/password-hash.js';
import type { Config } from '../../config/schema.js';
import { FairLine } from './fair-line.js';
import { TooManyAttempts } from './refusals.js';

export type User = Config['users'][number];

const REST_AFTER_WRONG_MS = 250;
const TURN_AWAY_AFTER_MS = 1000;

/** Hashing is slow on purpose, so each login is hashed once, and only one is hashed at a time. */
export class Passwords {
  private readonly pepper = randomBytes(32);
  /** Apart from `recent`, so that guesses cannot push out the logins that are in use. */
  private readonly proven = new LRUCache<string, User>({ max: 10_000 });
  private readonly recent = new LRUCache<string, Promise<User | undefined>>({ max: 2000 });
  private readonly line = new FairLine({ lanes: 200, perLane: 5 });

  constructor(
    private readonly users: User[],
    private readonly log: Log,
  ) {}

  /** The user whose name and password these are, if any. */
  async check(address: string, name: string, password: string): Promise<User | undefined> {
    // With the address in the key, nobody elsewhere can try guesses against the cache.
    const login = JSON.stringify([address, name, password]);
    const key = createHmac('sha256', this.pepper).update(login).digest('base64');
    const known = this.proven.get(key) ?? this.recent.get(key);
    if (known) return known;

    const verdict = this.queue(address, name, password);
    if (!verdict) {
      await sleep(TURN_AWAY_AFTER_MS);
      throw new TooManyAttempts('too many passwords are waiting to be checked; try again shortly');
    }
    this.recent.set(key, verdict);
    const user = await verdict;
    if (user) this.proven.set(key, user);
    return user;
  }

  private queue(
    address: string,
    name: string,
    password: string,
  ): Promise<User | undefined> | undefined {
    const user = this.users.find((each) => each.name === name);
    // An unknown name costs a hash too, so that it is refused no sooner than a known one.
    const hash = (user ?? this.users[0])?.password ?? '';
    let hasRoom = false;
    const verdict = new Promise<User | undefined>((resolve, reject) => {
      const judge = async (): Promise<void> => {
        if ((await matchesHash(password, hash)) && user) return resolve(user);
        resolve(undefined);
        // An unknown name is left out: it may be a password typed into the wrong box.
        this.log.warn({ address, user: user?.name }, 'a wrong name or password was refused');
        if (this.line.hasWaiting) await sleep(REST_AFTER_WRONG_MS);
      };
      hasRoom = this.line.add(`${address} ${user?.name ?? ''}`, () => judge().catch(reject));
    });
    return hasRoom ? verdict : undefined;
  }
}
