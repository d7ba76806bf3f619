import { createRequire } from 'node:module';
import express, { Router } from 'express';
import { packageFile } from '../common/package-files.js';

const BORROWED_FILES = {
  '/assets/htmx.min.js': 'htmx.org/dist/htmx.min.js',
  '/assets/inter.woff2': '@fontsource-variable/inter/files/inter-latin-wght-normal.woff2',
};

/** Serves `directories` over our own files. None of them can take the place of a route. */
export function staticFiles(directories: string[]): Router {
  const router = Router();
  for (const directory of [...directories, packageFile('public')]) {
    router.use(express.static(directory, { index: false, redirect: false }));
  }
  const { resolve } = createRequire(import.meta.url);
  for (const [path, file] of Object.entries(BORROWED_FILES)) {
    // The package itself may be installed under a folder whose name starts with a dot.
    router.get(path, (_req, res) => res.sendFile(resolve(file), { dotfiles: 'allow' }));
  }
  return router;
}
