import type { Route } from '../route.js';

export const scheduleRoutes: Route[] = [];
