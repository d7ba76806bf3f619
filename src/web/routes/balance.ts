import type { Route } from '../route.js';

export const balanceRoutes: Route[] = [];
