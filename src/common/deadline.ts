import { Unavailable } from './errors.js';

/** Stops waiting for `work` after `ms`. A frozen server refuses nothing, and may never answer. */
export function within<Value>(ms: number, work: Promise<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Unavailable(`no answer in ${ms / 1000} s`)), ms);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
