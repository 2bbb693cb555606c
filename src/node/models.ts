import { fileURLToPath } from "node:url";
import { isClassical, METAL_METHODS, type MetalCorrector, type MetalMethod } from "../metal/correct.ts";
import { type Model, readModel } from "../nn/model-file.ts";
import { SPARSE_METHODS, type SparseMethod } from "../sparse/correct.ts";
import { UsageError } from "../volume/errors.ts";
import { checkChoice } from "./commands/checks.ts";
import { readAs } from "./io/files.ts";

export const SHIPPED = ["guided", "beta-cyclegan", "cascade", "r2net"];

export const shippedPath = (method: string) => fileURLToPath(new URL(`../../models/${method}.onnx`, import.meta.url));

/** A cohort asks for the same model for each of its scans. */
let last: Model | undefined;

/** The model in `path`, which must be for one of the methods, or else the one that ships for the first. */
export function loadModel(methods: string | readonly string[], path?: string): Promise<Model> {
  const [method] = [methods].flat();
  if (path === undefined && !SHIPPED.includes(method)) {
    throw new UsageError(`no weights ship for ${method}; train it, and give the result as --model`);
  }
  return readAs(path ?? shippedPath(method), (bytes) => {
    if (!last || Buffer.compare(last.bytes, bytes) !== 0 || ![methods].flat().includes(last.facts.method)) {
      last = readModel(bytes, methods);
    }
    return last;
  });
}

export type LoadedCorrector = MetalCorrector<Model>;

/** Without a method: the model's own, or the default. */
export async function loadCorrector(method?: MetalMethod, path?: string): Promise<LoadedCorrector> {
  if (method) checkChoice("method", method, METAL_METHODS);
  if (method && isClassical(method)) {
    if (path !== undefined) throw new UsageError(`${method} uses no model; leave out --model`);
    return { method };
  }
  const network = await loadModel(method ?? METAL_METHODS.filter((name) => !isClassical(name)), path);
  return { method: network.facts.method as NonNullable<typeof method>, network };
}

export function loadSparseModel(method?: SparseMethod, path?: string): Promise<Model> {
  if (method) checkChoice("method", method, SPARSE_METHODS);
  return loadModel(method ?? SPARSE_METHODS, path);
}
