import type { Progress } from "../node/pool.ts";

/** How far a job is, from 0 to 1, and what to say beside the bar. */
type Status = [fraction: number, text: string];

const LOG_INTERVAL_MS = 10000;

export const sliceStatus = ({ done, total }: Progress): Status => [done / (total || 1), `${done} of ${total} slices`];

export const timeLeft = (seconds: number) =>
  `${seconds < 90 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`} left`;

/** A file's name may hold what a terminal would obey. */
export const oneLine = (text: string) => text.replace(/\p{Cc}+/gu, " ");

let saidDevice: string | undefined;

export function sayDevice(device: string): void {
  if (device !== saidDevice) console.error(`Networks run on ${device}.`);
  saidDevice = device;
}

/** Ctrl-C asks for a stop; a second one ends the process. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => controller.abort());
  return controller.signal;
}

/** Runs a library call with a progress bar on stderr. */
export async function runJob<P, Result>(
  status: (progress: P) => Status,
  job: (controls: {
    signal: AbortSignal;
    onProgress: (progress: P) => void;
    onWarning: typeof console.error;
    onDevice: typeof sayDevice;
  }) => Promise<Result>,
): Promise<Result> {
  const { SingleBar } = await import("cli-progress");
  const bar = new SingleBar({
    format: "{bar} {percentage}%  {text}",
    barsize: 20,
    noTTYOutput: true,
    notTTYSchedule: LOG_INTERVAL_MS,
    clearOnComplete: true,
  });
  const began = Date.now();
  let shown = false;
  const onProgress = (progress: P) => {
    const [fraction, text] = status(progress);
    if (shown) return bar.update(fraction, { text });
    // A short job leaves no trail in a log file.
    shown = process.stderr.isTTY || Date.now() - began > LOG_INTERVAL_MS / 4;
    if (shown) bar.start(1, fraction, { text });
  };
  try {
    return await job({ signal: stopSignal(), onProgress, onWarning: console.error, onDevice: sayDevice });
  } finally {
    bar.stop();
  }
}
