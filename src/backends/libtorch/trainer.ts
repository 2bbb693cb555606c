import { setImmediate } from "node:timers/promises";
import { ADAM_SCALARS, type AdamState, getAdamScalars } from "../../nn/adam.ts";
import type { Checkpoint } from "../../training/checkpoint.ts";
import { STREAMS } from "../../training/random-streams.ts";
import type { Recipe } from "../../training/recipe.ts";
import { RECIPES } from "../../training/recipes/index.ts";
import { getLossNames, type Plan, trace } from "../../training/replica.ts";
import type { StepMetrics, Trainer } from "../../training/trainer.ts";
import { Random } from "../../volume/random.ts";
import { type Device, Libtorch } from "./binding.ts";
import type { Handle } from "./dispatcher.ts";
import { CROP_VIEW_LENGTH, type DeviceSample, getCropViews, SampleCache } from "./sample-cache.ts";
import { SampleQueue } from "./sample-queue.ts";
import type { Sampler } from "./sampler.ts";
import { openStream, type Stream } from "./stream.ts";
import { TrainingStep } from "./training-step.ts";

/** The host synchronises with the device once for this many steps. */
const STEPS_PER_CALL = { cpu: 2, cuda: 16 };
const INITIAL_SAMPLES_PER_WORKER = 4;
/** Of the free device memory. The rest is for the workers' networks. */
const MAX_CACHE_FRACTION = 0.75;

/** Trains on libtorch. The weights, the optimiser's state and the samples stay on the device. */
export class DeviceTrainer implements Trainer {
  readonly stepsPerCall: number;
  readonly isConcurrent = true;
  private readonly torch: Libtorch;
  private readonly stream: Stream;
  private readonly traced: ReturnType<typeof trace>;
  private readonly step: TrainingStep;
  private readonly previousStates: Handle[];
  private readonly queue: SampleQueue;
  private cache: SampleCache | undefined;

  /** The plan's recipe must have `planCrops`. */
  constructor(
    private readonly plan: Plan,
    start: Checkpoint,
    device: Device,
    private readonly samplers: Pick<Sampler, "createSample">[],
  ) {
    const torch = new Libtorch(device);
    this.torch = torch;
    this.stepsPerCall = STEPS_PER_CALL[device];
    this.stream = openStream(torch, false);
    this.traced = trace(plan);
    this.step = new TrainingStep(torch, this.stream, this.traced.objectives, plan.settings.adam, device === "cuda");
    this.step.writeStates(start.states);
    this.previousStates = this.step.states.map((state) => torch.allocate(torch.getShape(state)));
    const request = { startStep: start.step, weights: this.step.averagedWeights };
    this.queue = new SampleQueue(samplers.map((sampler) => (index) => sampler.createSample({ ...request, index })));
  }

  async runSteps(firstStep: number, rates: number[]): Promise<StepMetrics[]> {
    const { torch, step } = this;
    const initialCount = Math.min(this.plan.settings.casesKept, INITIAL_SAMPLES_PER_WORKER * this.samplers.length);
    const newSamples = await this.queue.takeSamples(this.cache ? 0 : initialCount);
    const temporaries = newSamples.map(({ planes }) => planes);
    try {
      this.cache ??= this.createCache(newSamples);
      for (const sample of newSamples) this.cache.insert(sample);
      const rows = rates.map((rate, i) => this.planStep(this.cache as SampleCache, firstStep + i, rate));
      const [metricCount] = torch.getShape(step.metrics);
      const table = torch.upload(Float64Array.from(rows.flat()));
      const metrics = torch.allocate([rates.length, metricCount]);
      temporaries.push(table, metrics);
      for (const [i, state] of step.states.entries()) torch.copy(this.previousStates[i], state);
      for (const [i, { length }] of rows.entries()) {
        this.launchStep(this.cache, table, i * length);
        torch.runScoped(() => torch.copy(torch.call("narrow", metrics, 0, i, 1), step.metrics));
        // Lets idle workers receive their next request.
        await setImmediate();
      }
      await this.stream.waitUntilIdle();

      const values = [...torch.download(metrics)];
      const lossNames = getLossNames(this.traced.objectives);
      return rates.map((_, i) => {
        const row = values.slice(i * metricCount, (i + 1) * metricCount);
        const losses = Object.fromEntries(lossNames.map((name, column) => [name, row[column]]));
        return { losses: [losses], norms: row.slice(lossNames.length) };
      });
    } finally {
      for (const handle of temporaries) torch.free(handle);
    }
  }

  getStates(): AdamState[] {
    return this.step.readStates();
  }

  getPreviousStates(): AdamState[] {
    return this.step.readStates(this.previousStates);
  }

  getStatistics(): Record<string, unknown> {
    const { sampleCount, failureCount, lastFailure } = this.queue;
    return { cases: sampleCount, ...(lastFailure && { failedCases: failureCount, lastFailure: lastFailure.message }) };
  }

  async release(): Promise<void> {
    const unused = await this.queue.stop();
    for (const handle of [...unused.map(({ planes }) => planes), ...this.previousStates]) this.torch.free(handle);
    this.cache?.release();
    this.step.release();
  }

  private createCache(samples: DeviceSample[]): SampleCache {
    const { casesKept } = this.plan.settings;
    // One spare, because the end of the ring is skipped if a sample does not fit there.
    const requested = (casesKept + 1) * Math.max(...samples.map(({ length }) => length));
    const available = Math.floor((MAX_CACHE_FRACTION * this.stream.getFreeBytes()) / 2);
    return new SampleCache(this.torch, Math.min(requested, available), casesKept);
  }

  /** All that one step needs from the host: the optimisers' scalars, then each input's crop views. */
  private planStep({ samples }: SampleCache, stepIndex: number, rate: number): number[] {
    const { method, settings, seed } = this.plan;
    const { objectives, side } = this.traced;
    const recipe = RECIPES[method] as Required<Recipe>;
    const scalars = objectives.flatMap(({ pace = 1 }) => {
      const values = getAdamScalars(settings.adam, stepIndex + 1, rate * pace);
      return ADAM_SCALARS.map((name) => values[name]);
    });
    const random = new Random(STREAMS.examples, seed, stepIndex);
    const examples = Array.from({ length: settings.batch }, () => {
      const sample = random.pick(samples);
      return { sample, crops: recipe.planCrops(sample.metadata, side, settings, random) };
    });
    const views = Object.keys(this.step.inputs).map((name) =>
      examples.flatMap(({ sample, crops }) => getCropViews(sample, crops[name])),
    );
    return scalars.concat(...views);
  }

  /** Queues the step whose `planStep` values start at `offset` in `table`. */
  private launchStep(cache: SampleCache, table: Handle, offset: number): void {
    const { torch, step } = this;
    let end = offset;
    const readValues = (count: number) => {
      end += count;
      return torch.call("narrow", table, 0, end - count, count);
    };
    torch.runScoped(() => {
      torch.copy(step.scalars, readValues(step.states.length * ADAM_SCALARS.length));
      for (const [name, input] of Object.entries(step.inputs)) {
        const shape = step.inputShapes[name];
        torch.copy(input, cache.gatherCrops(readValues(shape[0] * shape[1] * CROP_VIEW_LENGTH), shape));
      }
    });
    step.recording.replay();
  }
}
