import { randomUUID } from "node:crypto";
import { mkdir, readdir, realpath, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve, sep } from "node:path";
import { InputError, UsageError } from "../../volume/errors.ts";
import { isUrl } from "../pacs/address.ts";
import { statOf, withFile } from "./files.ts";

export interface OutputRules {
  /** Files and folders that the job reads. */
  inputs: (string | undefined)[];
  force?: boolean;
  /** For a folder: the names of the files that this command writes. No other file is ever replaced. */
  holds?: RegExp;
}

/** Refuses, before any work is done, an output that would lose something. */
export function checkOutput(path: string, { inputs, force, holds }: OutputRules): Promise<void> {
  return withFile(path, async () => {
    await checkApart(path, inputs);
    const existing = await statOf(path);
    if (!existing) return;
    if (existing.isDirectory() !== (holds !== undefined)) {
      throw new InputError(`exists and is ${holds ? "not " : ""}a folder; choose another output`);
    }
    const names = holds && (await readdir(path));
    if (names?.length === 0) return;
    if (!force) throw new InputError("exists; give --force to replace it");
    if (names?.some((name) => !holds?.test(name) && name !== ".DS_Store")) {
      throw new InputError(
        "holds files that this command does not write, so it is not replaced; choose another output",
      );
    }
  });
}

export async function checkApart(output: string, inputs: OutputRules["inputs"]): Promise<void> {
  if (isUrl(output)) throw new UsageError("this output cannot be a URL");
  for (const input of inputs) {
    if (input !== undefined && (await overlap(output, input))) {
      throw new InputError(`is, holds or lies within the input ${input}; choose another place`);
    }
  }
}

export async function overlap(...paths: [string, string]): Promise<boolean> {
  if (paths.some(isUrl)) return false;
  const [a, b] = await Promise.all(paths.map(async (path) => join(await realLocation(path), sep)));
  return a.startsWith(b) || b.startsWith(a);
}

/** Where a path leads through links, even if its end does not exist yet. */
export async function realLocation(path: string): Promise<string> {
  const full = resolve(path);
  return realpath(full).catch(async () =>
    full === dirname(full) ? full : join(await realLocation(dirname(full)), basename(full)),
  );
}

/**
 * Has `write` make a file or a folder under a hidden name, and then moves it to `path`, in place of what was there.
 * So it appears whole or not at all. `write` may keep other files beside its draft, which are removed.
 */
export async function staged<T>(path: string, write: (draft: string) => Promise<T>): Promise<T> {
  const target = await realLocation(path);
  const stage = join(dirname(target), `.destreak-${randomUUID()}.partial`);
  await withFile(path, () => mkdir(stage, { recursive: true }));
  try {
    const draft = join(stage, "draft");
    const result = await write(draft);
    await withFile(path, async () => {
      // A folder cannot be renamed over one that holds files.
      if ((await statOf(target))?.isDirectory()) await rename(target, join(stage, "replaced"));
      await rename(draft, target);
    });
    return result;
  } finally {
    await rm(stage, { recursive: true, force: true });
  }
}

export function writeWhole(path: string, bytes: Uint8Array | string): Promise<void> {
  return staged(path, (draft) => withFile(path, () => writeFile(draft, bytes, { flush: true })));
}

/** `fill` is given the path that each name has in the draft. */
export function writeFolder(path: string, fill: (pathOf: (name: string) => string) => Promise<void>): Promise<void> {
  return staged(path, (draft) =>
    withFile(path, async () => {
      await mkdir(draft);
      await fill((name) => join(draft, name));
    }),
  );
}
