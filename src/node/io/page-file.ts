import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { type Comparison, encodeComparison } from "../../evaluation/comparison.ts";
import { UsageError } from "../../volume/errors.ts";
import { checkOutput, type OutputRules, writeWhole } from "./output.ts";

/** The built page, which any static server can host. */
export const WEB_FOLDER = new URL("../../../dist/web/", import.meta.url);

export async function checkPageOutput(path: string, rules: OutputRules): Promise<void> {
  if (!/\.html?$/i.test(path)) throw new UsageError(`${path}: a page's name must end in .html`);
  await checkOutput(path, rules);
}

/** One file that holds the viewer and the slices, and may load nothing. */
export async function writePage(path: string, comparison: Comparison): Promise<void> {
  const [html, style, script] = await Promise.all(
    ["compare.html", "page.css", "compare.js"].map((name) => readFile(new URL(name, WEB_FOLDER), "utf8")),
  );
  const data = await promisify(gzip)(Buffer.concat(encodeComparison(comparison)), { level: 1 });
  const hashOf = (text: string) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  const policy = `default-src 'none'; script-src ${hashOf(script)}; style-src ${hashOf(style)}; img-src data: blob:; connect-src data:`;
  const page = html
    .replace(/(?<=Content-Security-Policy" content=")[^"]*/, () => policy)
    .replace(/<link rel="stylesheet"[^>]*>/, () => `<style>${style}</style>`)
    .replace(
      /<script type="module" src="compare.js"><\/script>/,
      () =>
        `<script id="slices" type="text/plain">${data.toString("base64")}</script><script type="module">${script}</script>`,
    );
  await writeWhole(path, page);
}
