import type { Route } from '../route.js';

export const failureRoutes: Route[] = [];
