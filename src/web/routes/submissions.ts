import type { Route } from '../route.js';

export const submissionRoutes: Route[] = [];
