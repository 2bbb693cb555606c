import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.js"],
    setupFiles: ["test/setup.js"],
    maxWorkers: 2,
    testTimeout: 240000,
    hookTimeout: 240000,
  },
});
