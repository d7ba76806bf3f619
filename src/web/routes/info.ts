import type { Route } from '../route.js';

export const infoRoutes: Route[] = [];
