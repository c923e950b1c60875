import { defineConfig } from 'vitest/config'
import { adapters } from './test/support/adapters.js'

/**
 * They plan many or large networks, make many keys, start many commands, bundle apps, or sit out real timeouts.
 * `npm run test:long` runs them, and so does CI.
 */
const LONG = [
  'cli/compile',
  'cli/encoders',
  'cli/file-flags',
  'cli/output',
  'cli/pipelines',
  'cli/playground',
  'cli/transcript',
  'compatibility/networks',
  'compiler/cheon',
  'compiler/graphs',
  'compiler/guard',
  'compiler/large-tensors',
  'compiler/planner',
  'compiler/reveal-class',
  'compiler/transformers',
  'engine/spoiling',
  'proxy/encoders',
  'proxy/guards',
  'proxy/inference',
  'sdk/apps',
  'sdk/bulk',
  'sdk/csps-live',
  'sdk/links',
  'sdk/noisy-copies',
  'sdk/plans',
  'services/budgets',
  'services/model-access',
].map((name) => `test/${name}.test.ts`)

export default defineConfig({
  resolve: adapters,
  test: {
    projects: [
      { extends: true, test: { name: 'quick', include: ['test/**/*.test.ts'], exclude: LONG } },
      { extends: true, test: { name: 'long', include: LONG } },
    ],
    setupFiles: ['test/support/seed.ts'],
    // Real encryption and real processes on a small machine are slow, not stuck.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
  },
})
