import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseGeometry } from "../src/tomography/geometry.ts";
import { scratch } from "./helpers.js";

const path = scratch();
const blocks = (page, language) =>
  [...readFileSync(page, "utf8").matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "gs"))].map((match) => match[1]);

test("the library's examples run, through the package's exports", () => {
  mkdirSync(path("node_modules"));
  symlinkSync(process.cwd(), path("node_modules/destreak"), "junction");
  const examples = blocks("docs/library.md", "js");
  expect(examples).toHaveLength(2);
  for (const example of examples) {
    writeFileSync(path("example.mjs"), example);
    const { status, stdout, stderr } = spawnSync(process.execPath, ["example.mjs"], { cwd: path(), encoding: "utf8" });
    expect(status, stderr).toBe(0);
    expect(stdout).toMatch(/\d\.\d/);
  }
});

test("the example geometry is valid", () => {
  expect(parseGeometry(JSON.parse(blocks("docs/geometry.md", "json")[0])).beam).toBe("fan");
});
