import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';

// Top to bottom. A folder may import from its own layer and those below it.
const layers = [
  ['cli'],
  ['library'],
  ['web'],
  ['execution'],
  ['queues', 'tasks', 'nodes', 'balance', 'schedules', 'monitoring', 'audit'],
  ['database'],
  ['config'],
  ['common'],
];

const layerRules = layers.slice(1).map((folders, index) => {
  const above = layers.slice(0, index + 1).flat();
  const pattern = {
    regex: `^(\\.\\./)+(${above.join('|')})/`,
    message: 'Imports point down the layers, never up.',
  };
  return {
    files: folders.map((folder) => `src/${folder}/**`),
    rules: { 'no-restricted-imports': ['error', { patterns: [pattern] }] },
  };
});

export default typescript.config(
  { ignores: ['dist', 'data', 'demo-data', '**/node_modules'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { curly: ['error', 'multi-line'] } },
  {
    files: ['src/**/*.ts'],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
      'max-lines': ['error', 300],
    },
  },
  ...layerRules,
  { files: ['test/**'], languageOptions: { globals: globals.jest } },
  {
    files: ['public/**', 'test/browser/**', 'test/support/browser.js'],
    languageOptions: { globals: globals.browser },
  },
);
