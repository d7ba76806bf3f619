import type { Call } from '../route.js';

/** A path on this server, which no browser can read as another host. */
const OWN_PATH = /^\/(?![/\\])[!-~]*$/;

/** Where to go after a form: the page that it names in `.back`, or else `path`. */
export function backOr({ options }: Call, path: string): string {
  const back = options['.back'];
  return typeof back === 'string' && OWN_PATH.test(back) ? back : path;
}
