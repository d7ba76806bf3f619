import type { Route } from '../route.js';

export const overviewRoutes: Route[] = [];
