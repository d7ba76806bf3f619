import type { Route } from '../route.js';

export const openApiRoutes: Route[] = [];
