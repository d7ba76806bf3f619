/** Inside the five seconds that a monitor allows, and before the web app gives up on a request. */
const DEADLINE_MS = 3500;

/** A frozen database refuses nothing, so a check must stop waiting by itself. */
export function inTime<Value>(work: Promise<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    const silence = (): void => reject(new Error(`no answer in ${DEADLINE_MS / 1000} s`));
    const timer = setTimeout(silence, DEADLINE_MS);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
