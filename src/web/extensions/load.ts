import type { Context } from '../../database/context.js';
import type { MenuEntry, Route } from '../route.js';

/** What the extensions add. `views` and `files` are directories. */
export interface Additions {
  routes: Route[];
  menu: MenuEntry[];
  views: string[];
  files: string[];
}

export function loadExtensions(_context: Context): Promise<Additions> {
  return Promise.resolve({ routes: [], menu: [], views: [], files: [] });
}
