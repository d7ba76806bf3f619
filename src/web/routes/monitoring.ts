import type { Route } from '../route.js';

export const monitoringRoutes: Route[] = [];
