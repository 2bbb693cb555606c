export interface Progress {
  done: number;
  total: number;
}

export interface JobOptions<P = Progress> {
  signal?: AbortSignal;
  onProgress?: (progress: P) => void;
  /** How many cores to use; all of them by default. */
  threads?: number;
}

const TASKS_AHEAD = 3;

/** Reads `total` items in turn, works on a few at once, and yields the results in order. */
export async function* inOrderOn<Item, Result>(
  cores: number,
  total: number,
  read: (index: number) => Item | Promise<Item>,
  options: JobOptions,
  work: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  const { signal, onProgress } = options;
  const ahead = TASKS_AHEAD * cores;
  const pending: Promise<Result>[] = [];
  try {
    for (let [next, done] = [0, 0]; done < total; ) {
      onProgress?.({ done, total });
      for (; next < total && pending.length < ahead; next++) {
        const result = work(await read(next));
        // It is awaited in its turn, and may fail before then.
        result.catch(() => {});
        pending.push(result);
      }
      signal?.throwIfAborted();
      yield await (pending.shift() as Promise<Result>);
      done++;
    }
    onProgress?.({ done: total, total });
    signal?.throwIfAborted();
  } finally {
    await Promise.allSettled(pending);
  }
}
