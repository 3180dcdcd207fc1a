import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../src/fanfold/server/page",
    emptyOutDir: true,
    // The first browsers with light-dark() and nested rules, so that the styles ship as they are written.
    target: ["chrome123", "firefox120", "safari17.5"],
    license: { fileName: "assets/licenses.md" },
    chunkSizeWarningLimit: 800,
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
