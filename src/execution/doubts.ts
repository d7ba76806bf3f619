import type { ObjectId } from 'mongodb';
import type { Context } from '../database/context.js';
import { releaseClaim } from '../tasks/finish.js';

/** How many polls a write may spend in a network or a frozen server and still be caught. */
const CHECKS = 100;
const MOST_KEPT = 100;

/** Claims that failed on their way. One may yet arrive, and take tasks that nobody then runs. */
export class Doubts {
  private claims: { queue: ObjectId; token: string; checksLeft: number }[] = [];

  constructor(private readonly context: Context) {}

  add(queue: ObjectId, token: string): void {
    this.claims = [...this.claims, { queue, token, checksLeft: CHECKS }].slice(-MOST_KEPT);
  }

  async check(): Promise<void> {
    for (const claim of this.claims) {
      await releaseClaim(this.context, claim.queue, claim.token);
      claim.checksLeft -= 1;
    }
    this.claims = this.claims.filter(({ checksLeft }) => checksLeft > 0);
  }
}
