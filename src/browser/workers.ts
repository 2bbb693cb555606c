import pLimit from "p-limit";
import type { Tasks } from "./worker.ts";

export type RunTask = <Name extends keyof Tasks>(
  name: Name,
  argument: Parameters<Tasks[Name]>[0],
) => Promise<Awaited<ReturnType<Tasks[Name]>>>;

/** Lends a job up to `count` workers, which start as they are needed and end with it, or at once on the signal. */
export async function withWorkers<T>(
  count: number,
  signal: AbortSignal | undefined,
  job: (run: RunTask) => Promise<T>,
) {
  const [all, idle]: Worker[][] = [[], []];
  const limit = pLimit(count);
  const start = () => {
    all.push(new Worker(new URL("./worker.js", import.meta.url), { type: "module" }));
    return all[all.length - 1];
  };
  const run: RunTask = (name, argument) =>
    limit(async () => {
      signal?.throwIfAborted();
      const worker = idle.pop() ?? start();
      const listening = new AbortController();
      try {
        return await new Promise<never>((resolve, reject) => {
          worker.onmessage = ({ data }) => {
            idle.push(worker);
            if ("error" in data) reject(new Error(data.error));
            else resolve(data.result as never);
          };
          worker.onerror = () => reject(new Error("a worker could not start"));
          signal?.addEventListener("abort", () => reject(signal.reason), { signal: listening.signal });
          worker.postMessage({ name, argument });
        });
      } finally {
        listening.abort();
      }
    });
  try {
    return await job(run);
  } finally {
    for (const worker of all) worker.terminate();
  }
}
