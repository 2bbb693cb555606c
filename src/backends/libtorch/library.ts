import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { InputError } from "../../volume/errors.ts";

export type Koffi = typeof import("koffi");
export type NativeLibrary = ReturnType<Koffi["load"]>;

const CORE_LIBRARY = "libtorch_cpu.so";
/** koffi runs native calls on a stack of its own, whose default size is too small for cuDNN. */
const NATIVE_STACK_BYTES = 8 << 20;

function listPaths(directory: string, pattern: RegExp): string[] {
  const names = existsSync(directory) ? readdirSync(directory) : [];
  return names.filter((name) => pattern.test(name)).map((name) => join(directory, name));
}

/** The directory of libtorch's shared libraries: from DESTREAK_LIBTORCH if set, else from a `torch` package. */
export function findLibtorchDirectory(environment = process.env): string | undefined {
  const { DESTREAK_LIBTORCH: configured, VIRTUAL_ENV, CONDA_PREFIX, PATH = "" } = environment;
  const prefixes = [VIRTUAL_ENV, CONDA_PREFIX, ...PATH.split(delimiter).map(dirname), join(homedir(), ".local")];
  const listPackageDirectories = (prefix: string) =>
    listPaths(join(prefix, "lib"), /^python3/).flatMap((python) =>
      ["site-packages", "dist-packages"].map((packages) => join(python, packages, "torch", "lib")),
    );
  const candidates = configured
    ? [configured, join(configured, "lib")]
    : prefixes.flatMap((prefix) => (prefix ? listPackageDirectories(prefix) : []));
  return candidates.find((directory) => existsSync(join(directory, CORE_LIBRARY)));
}

let koffi: Koffi | undefined;

/** Loaded on first use, because it is an optional dependency. */
export function loadKoffi(): Koffi {
  if (koffi) return koffi;
  try {
    koffi = createRequire(import.meta.url)("koffi") as Koffi;
  } catch (cause) {
    throw new InputError('the libtorch executor requires the optional package "koffi"; install it with npm', { cause });
  }
  koffi.config({ ...koffi.config(), sync_stack_size: NATIVE_STACK_BYTES });
  return koffi;
}

export function loadLibrary(path: string, isGlobal = false): NativeLibrary {
  const { load } = loadKoffi();
  try {
    return load(path, { global: isGlobal });
  } catch (cause) {
    const { message } = cause as Error;
    const hint = /GLIBCXX|CXXABI/.test(message) ? "; set LD_PRELOAD to the libstdc++.so.6 of that installation" : "";
    throw new InputError(`${path}: ${message}${hint}`, { cause });
  }
}

/** `backend` exports the functions of `device`. `dependencies` must stay referenced, or they are unloaded. */
export function loadLibtorch(device: "cpu" | "cuda") {
  const directory = findLibtorchDirectory();
  if (!directory) {
    throw new InputError(
      `${CORE_LIBRARY} not found; install PyTorch 2.10 or later, or set DESTREAK_LIBTORCH to its lib directory`,
    );
  }
  const backendPath = join(directory, `libtorch_${device}.so`);
  if (!existsSync(backendPath)) throw new InputError(`${directory}: this libtorch build has no ${device} support`);
  // cuDNN opens NVRTC by name, and pip installs it outside the loader's search path.
  const compilerPaths = listPaths(join(directory, "..", "..", "nvidia"), /^cu(\d+|da_nvrtc)$/).flatMap((path) =>
    listPaths(join(path, "lib"), /^libnvrtc(-builtins)?\.so\./),
  );
  const dependencies = [...listPaths(directory, /^libtorch_global_deps\.so$/), ...compilerPaths].map((path) =>
    loadLibrary(path, true),
  );
  return { dependencies, core: loadLibrary(join(directory, CORE_LIBRARY)), backend: loadLibrary(backendPath) };
}

/** Binds a C function that returns a status code, and throws if that is not 0. */
export function bindChecked(library: NativeLibrary, name: string, parameterTypes: string[]) {
  const nativeFunction = library.func(name, "int32", parameterTypes);
  return (...values: unknown[]): void => {
    const status = nativeFunction(...values);
    if (status !== 0) throw new Error(`${name} failed with status ${status}`);
  };
}

const returnSlot = new BigUint64Array(1);

/** Like `bindChecked`, for a function that returns a 64-bit value through an additional last parameter. */
export function bindReturning(library: NativeLibrary, name: string, parameterTypes: string[]) {
  const call = bindChecked(library, name, [...parameterTypes, "void*"]);
  return (...values: unknown[]): bigint => {
    call(...values, returnSlot);
    return returnSlot[0];
  };
}
