import { toJson } from '../../common/json.js';
import type { Route } from '../route.js';
import { query, shell } from '../templates/text.js';
import { takesBody } from './document.js';
import type { Endpoint } from './paths.js';

function bodyOptions(route: Route): string[] {
  const { example, consumes = [] } = route;
  const header = (type: string): string => `-H ${shell(`Content-Type: ${type}`)}`;
  if (!takesBody(route)) return [];
  if (!example) return consumes[0] ? [header(consumes[0]), '--data-binary @FILE'] : [];
  const type = consumes.find((each) => each.endsWith('+json')) ?? 'application/json';
  return [header(type), `-d ${shell(toJson(example))}`];
}

/** A command that calls `endpoint` with its route's example. Path parts are in capitals. */
export function curlLine({ route, path }: Endpoint, root: string, user?: string): string {
  const { method, example, prefersPage } = route;
  const address = root + path.replace(/\{(\w+)\}/g, (_all, name: string) => name.toUpperCase());
  const body = bodyOptions(route);
  const isMethodImplied = method === (body.length > 0 ? 'POST' : 'GET');
  const first = [
    'curl',
    ...(user ? ['-u', shell(user)] : []),
    ...(isMethodImplied ? [] : ['-X', method]),
    shell(takesBody(route) ? address : address + query(example)),
  ];
  const accept = prefersPage ? ["-H 'Accept: application/json'"] : [];
  return [first.join(' '), ...accept, ...body].join(' \\\n  ');
}
