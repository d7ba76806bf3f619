import { toJson } from '../../common/json.js';
import { query, shell } from '../templates/text.js';
import { takesBody } from './document.js';
import type { Endpoint } from './paths.js';

/** A command that calls `endpoint` with its route's example. Path parts are in capitals. */
export function curlLine({ route, path }: Endpoint, root: string, user?: string): string {
  const { method, example, prefersPage, consumes = [] } = route;
  const body = takesBody(route) ? example : undefined;
  const address = root + path.replace(/\{(\w+)\}/g, (_all, name: string) => name.toUpperCase());
  const type = consumes.find((each) => each.endsWith('+json')) ?? 'application/json';
  const isMethodImplied = method === (body ? 'POST' : 'GET');

  const first = [
    'curl',
    ...(user ? ['-u', shell(user)] : []),
    ...(isMethodImplied ? [] : ['-X', method]),
    shell(body ? address : address + query(example)),
  ];
  return [
    first.join(' '),
    ...(prefersPage ? ["-H 'Accept: application/json'"] : []),
    ...(body ? [`-H ${shell(`Content-Type: ${type}`)}`, `-d ${shell(toJson(body))}`] : []),
  ].join(' \\\n  ');
}
