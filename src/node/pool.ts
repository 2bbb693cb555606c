import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import pLimit, { type LimitFunction } from "p-limit";
import { Piscina } from "piscina";
import { inOrderOn, type JobOptions, type Progress } from "../correction/in-order.ts";
import { InputError, UsageError } from "../volume/errors.ts";
// For its opt-out of telemetry, which must be made on the main thread.
import "./onnx-runtime.ts";
import type * as sliceTasks from "./workers/slices.ts";

export type { JobOptions, Progress };

type Tasks = Record<string, (argument: never) => unknown>;

/** Worker threads that run the exports of a file in workers/. */
export class Pool<T extends Tasks> {
  private readonly piscina: Piscina;

  constructor(file: string, options: ConstructorParameters<typeof Piscina>[0]) {
    const filename = createRequire(import.meta.url).resolve(`#workers/${file}`);
    this.piscina = new Piscina({ filename, ...options });
  }

  run<Name extends keyof T & string>(
    name: Name,
    argument: Parameters<T[Name]>[0],
  ): Promise<Awaited<ReturnType<T[Name]>>> {
    return this.piscina.run(argument, { name }).catch((error: Error) => {
      // An error loses its class between threads; its stack still starts with the name.
      const Known = [InputError, UsageError].find(({ name }) => error.stack?.startsWith(name));
      throw Known ? new Known(error.message) : error;
    });
  }

  /** Waits for running tasks: a thread that is stopped inside native code takes the process with it. */
  close(): Promise<void> {
    return this.piscina.close();
  }
}

export function coresFor({ threads }: Pick<JobOptions, "threads">): number {
  if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1)) {
    throw new UsageError(`threads must be a whole number from 1, not ${threads}`);
  }
  return Math.min(threads ?? Infinity, availableParallelism());
}

type SliceTasks = typeof sliceTasks;

const IDLE_MS = 5000;
/** Jobs that ask for the same number of cores share them. */
const limits = new Map<number, LimitFunction>();
let shared: Pool<SliceTasks> | undefined;

/** Gives the function that runs one job's tasks on the worker threads, as many at once as it has cores. */
export function onWorkers(options: JobOptions) {
  const cores = coresFor(options);
  const limit = limits.get(cores) ?? pLimit(cores);
  limits.set(cores, limit);
  return <Name extends keyof SliceTasks>(name: Name, task: Parameters<SliceTasks[Name]>[0]) =>
    limit(() => {
      options.signal?.throwIfAborted();
      shared ??= new Pool("slices", { minThreads: 0, maxThreads: availableParallelism(), idleTimeout: IDLE_MS });
      return shared.run(name, task);
    });
}

/** Has the threads start while the job reads its input. If one cannot, its first real task says so. */
export function startWorkers(tasks: number, options: JobOptions): void {
  const run = onWorkers(options);
  for (let i = 0; i < Math.min(tasks, coresFor(options)); i++) run("nothing", undefined).catch(() => {});
}

export function inOrder<Item, Result>(
  total: number,
  read: (index: number) => Item | Promise<Item>,
  options: JobOptions,
  work: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  return inOrderOn(coresFor(options), total, read, options, work);
}

export async function mapInOrder<Item, Result>(
  items: Item[],
  options: JobOptions,
  work: (item: Item) => Promise<Result>,
) {
  const results: Result[] = [];
  for await (const result of inOrder(items.length, (index) => items[index], options, work)) results.push(result);
  return results;
}

/** Runs a task for each of `items` on the worker threads, and gives the results in order. */
export function mapOnWorkers<Name extends keyof SliceTasks>(
  name: Name,
  items: Parameters<SliceTasks[Name]>[0][],
  options: JobOptions,
) {
  const run = onWorkers(options);
  return mapInOrder(items, options, (item) => run(name, item));
}

/** Zeros that the worker threads can use without a copy. */
export const sharedFloats = (count: number) => new Float32Array(new SharedArrayBuffer(4 * count));

/** 0 to `total` in runs of `size`, as (first, count). */
export function ranges(total: number, size: number): [first: number, count: number][] {
  return Array.from({ length: Math.ceil(total / size) }, (_, i) => [i * size, Math.min(size, total - i * size)]);
}
