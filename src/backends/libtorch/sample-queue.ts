import { setTimeout } from "node:timers/promises";
import type { DeviceSample } from "./sample-cache.ts";

const POLL_INTERVAL_MS = 10;
/** A rare failure to simulate a scene must not end a long run. More than these do. */
const TOLERATED_FAILURE_COUNT = 4;
const TOLERATED_FAILURE_FRACTION = 0.05;

/** Keeps every producer busy, and collects the samples until they are taken. */
export class SampleQueue {
  sampleCount = 0;
  failureCount = 0;
  lastFailure: Error | undefined;
  private requestCount = 0;
  private isStopped = false;
  private readonly samples: DeviceSample[] = [];
  private readonly loops: Promise<void>[];

  constructor(producers: ((index: number) => Promise<DeviceSample>)[]) {
    this.loops = producers.map(async (produceSample) => {
      while (!this.isStopped && !this.hasFailed()) {
        try {
          this.samples.push(await produceSample(this.requestCount++));
          this.sampleCount++;
        } catch (error) {
          this.lastFailure = error as Error;
          this.failureCount++;
        }
      }
    });
  }

  /** Removes all waiting samples, once there are at least `minCount`. The caller owns their planes. */
  async takeSamples(minCount: number): Promise<DeviceSample[]> {
    while (this.samples.length < minCount && !this.hasFailed()) await setTimeout(POLL_INTERVAL_MS);
    if (this.hasFailed()) throw this.lastFailure;
    return this.samples.splice(0);
  }

  /** Waits for the samples in progress, and returns all that were not taken. */
  async stop(): Promise<DeviceSample[]> {
    this.isStopped = true;
    await Promise.all(this.loops);
    return this.samples.splice(0);
  }

  private hasFailed(): boolean {
    return this.failureCount > TOLERATED_FAILURE_COUNT + TOLERATED_FAILURE_FRACTION * this.sampleCount;
  }
}
