import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { type Comparison, ComparisonBuilder, encodeComparison, SAVED_VOXELS } from "../../evaluation/comparison.ts";
import type { Scan } from "../../formats/scan.ts";
import { findMetal, mayHoldMetal } from "../../metal/segmentation.ts";
import { UsageError } from "../../volume/errors.ts";
import { checkFitsInMemory } from "../../volume/limits.ts";
import { maskWhere } from "../../volume/masks.ts";
import { withFile } from "../io/files.ts";
import { checkPageOutput, WEB_FOLDER, writePage } from "../io/page-file.ts";
import { type InputOptions, withAligned, withScan } from "../io/read-scan.ts";
import { type Routes, servePage, webFile } from "../page-server.ts";
import type { JobOptions } from "../pool.ts";
import { RunFolder } from "../run-folder.ts";

export interface ViewOptions extends InputOptions, JobOptions {
  /** A scan, or a training run's folder. Without it, the page opens and cleans scans by itself. */
  input?: string;
  /** A second scan, to compare with the first. */
  after?: string;
  /** A volume that is not zero on the metal. Without it, metal is found by its brightness. */
  mask?: string;
  /** Saves the page as one .html file, instead of serving it. */
  output?: string;
  force?: boolean;
  /** By default, any free one. */
  port?: number;
}

export interface View {
  /** Undefined if the page was saved. */
  url?: string;
  /** Stops serving. So does the signal. */
  close(): Promise<void>;
}

export async function view(options: ViewOptions = {}): Promise<View> {
  const { input, after, mask, output, force, port = 0, signal } = options;
  if (!Number.isInteger(port) || port < 0 || port > 65535) throw new UsageError(`there is no port ${port}`);
  const isRun = input !== undefined && (await new RunFolder(input).exists());
  if ((input === undefined || isRun) && (after ?? mask ?? output) !== undefined) {
    throw new UsageError("a second scan, --mask and -o go with a scan");
  }
  if (input !== undefined && output !== undefined) {
    await checkPageOutput(output, { inputs: [input, after, mask], force });
    await writePage(output, await compare(input, options, SAVED_VOXELS));
    return { close: async () => {} };
  }
  const routes =
    input === undefined ? await appRoutes() : isRun ? runRoutes(input) : scanRoutes(await compare(input, options));
  signal?.throwIfAborted();
  const served = await servePage(routes, port);
  signal?.addEventListener("abort", served.close, { once: true });
  return served;
}

async function appRoutes(): Promise<Routes> {
  const names = await readdir(WEB_FOLDER);
  return async (name) => (names.includes(name) ? webFile(name) : undefined);
}

function pageRoutes(page: string, others: Routes): Routes {
  return async (name) => {
    if (name === "index.html") return webFile(`${page}.html`);
    return [`${page}.js`, "page.css"].includes(name) ? webFile(name) : others(name);
  };
}

function scanRoutes(comparison: Comparison): Routes {
  const parts = encodeComparison(comparison);
  return pageRoutes("compare", async (name) => (name === "slices" ? parts : undefined));
}

function runRoutes(folder: string): Routes {
  return pageRoutes("run", async (name) => {
    if (name === "run.json") return [Buffer.from(JSON.stringify(await new RunFolder(folder).progress()))];
    return /^step-\d+\.png$/.test(name) ? [await readFile(join(folder, "previews", name))] : undefined;
  });
}

function compare(input: string, options: ViewOptions, mostVoxels?: number): Promise<Comparison> {
  return withScan(input, { ...options, anyImage: true }, async (first) => {
    const { columns, rows, positions } = first.placement;
    if (!mostVoxels) await withFile(input, () => checkFitsInMemory(columns, rows, positions.length));
    const beside = <T>(path: string | undefined, work: (scan?: Scan) => Promise<T>) =>
      path === undefined ? work() : withAligned(path, first, input, work);
    const builder = new ComparisonBuilder(first.placement, mostVoxels);
    await beside(options.after, (second) =>
      beside(options.mask, async (mask) => {
        for (const index of positions.keys()) {
          options.onProgress?.({ done: index, total: positions.length });
          const [{ values }, other, outline] = await Promise.all([
            first.read(index),
            second?.read(index),
            mask?.read(index),
          ]);
          const bright = () => (mayHoldMetal(values) ? findMetal({ columns, rows, values })?.implant : undefined);
          builder.add(values, other?.values, outline ? maskWhere(outline.values, Boolean) : bright());
        }
      }),
    );
    // A file's name may be its patient's.
    return builder.finish(options.after === undefined ? ["Scan"] : ["Before", "After"], {
      Metal: options.mask === undefined ? "found by its brightness" : "from the mask that was given",
    });
  });
}
