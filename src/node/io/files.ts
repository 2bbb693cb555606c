import { statSync } from "node:fs";
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { getSystemErrorMap } from "node:util";
import { InputError, naming } from "../../volume/errors.ts";

/** Like `naming`, and says the operating system's errors in plain words. */
export function withFile<T>(path: string, work: () => T | Promise<T>): Promise<T> {
  return naming(path, async () => {
    try {
      return await work();
    } catch (error) {
      const { syscall, errno = 0 } = error as NodeJS.ErrnoException;
      const [, words] = (syscall && getSystemErrorMap().get(errno)) || [];
      throw words ? new InputError(words, { cause: error }) : error;
    }
  });
}

/**
 * For the many small files of a series, where the thread pool's round trips would take longer than the work. Signals
 * and other jobs get their turn between the files.
 */
export async function quickly<T>(blocking: () => T): Promise<T> {
  await setImmediate();
  return blocking();
}

export function readAs<T>(path: string, parse: (bytes: Uint8Array) => T | Promise<T>): Promise<T> {
  return withFile(path, async () => parse(await readFile(path)));
}

export async function statOf(path: string) {
  return stat(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "ENOENT") throw error;
  });
}

/** Every file under a folder, by relative name, in order. Hidden ones, such as those macOS adds, are left out. */
export async function filesUnder(folder: string, prefix = ""): Promise<string[]> {
  const names: string[] = [];
  for (const name of (await readdir(join(folder, prefix))).sort()) {
    if (name.startsWith(".")) continue;
    const relative = join(prefix, name);
    const kind = await withFile(relative, () => quickly(() => statSync(join(folder, relative))));
    if (kind.isDirectory()) names.push(...(await filesUnder(folder, relative)));
    else if (kind.isFile()) names.push(relative);
  }
  return names;
}
