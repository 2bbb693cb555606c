import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { scratch } from "./helpers.js";

const path = scratch();

test("the layer check refuses imports from below, and Node's modules above node/", () => {
  mkdirSync(path("nn"));
  writeFileSync(
    path("nn", "a.ts"),
    'import "../volume/b.ts";\nimport { c } from "../metal/c.ts";\nawait import("node:fs");',
  );
  const { status, stderr } = spawnSync(process.execPath, ["scripts/check-layers.js", path()], { encoding: "utf8" });
  expect(status).toBe(1);
  expect(stderr.match(/imports \S+/g)).toEqual(["imports ../metal/c.ts,", "imports node:fs,"]);
});
