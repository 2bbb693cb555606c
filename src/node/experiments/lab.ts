import { join } from "node:path";
import type { Metric, Score } from "../../evaluation/metrics.ts";
import { type Figure, figureOf, type Table } from "../../evaluation/tables.ts";
import { panelPng } from "../../formats/png.ts";
import type { Model } from "../../nn/model-file.ts";
import type { SimulatedCase } from "../../simulation/case.ts";
import { type Patient, restored, type TrainingData } from "../../training/data.ts";
import { type Image, mapValues, type Slice, withValues } from "../../volume/image.ts";
import { networkOrder } from "../commands/orders.ts";
import { type TrainOptions, trainOn } from "../commands/train.ts";
import { writeWhole } from "../io/output.ts";
import { loadModel } from "../models.ts";
import { type JobOptions, mapInOrder, onWorkers } from "../pool.ts";

export interface LabProgress {
  /** From 0 to 1. */
  progress: number;
  task: string;
}

export interface LabOptions extends JobOptions<LabProgress> {
  output: string;
  /** The whole training budget on the clock, which the models share. By default, each gets 20 core-minutes. */
  minutes?: number;
  device?: string;
  /** Changes to every model's settings, by dotted path. */
  set?: Record<string, unknown>;
}

export type Design = Pick<TrainOptions, "method" | "preset" | "set">;

/** How to make a slice's case, and what each method makes of that. */
export interface Trial {
  name: string;
  metric: Metric;
  caseOf(slice: Slice, keys: number[]): SimulatedCase | Promise<SimulatedCase>;
  methods: Record<string, (scan: SimulatedCase) => Float32Array | Promise<Float32Array>>;
  /** Whether the picture shows each method's change, for results that look like their input. */
  showsChange?: boolean;
}

const CORE_MINUTES_EACH = 20;
const PANEL_PATIENTS = 3;

/** Five times the change, around the grey in the middle of a panel's window. */
export function magnifiedChange(result: Float32Array, input: Float32Array): Float32Array {
  return mapValues(result, (hu, i) => 100 + 5 * (hu - input[i]));
}

/** Trains and scores the models of one paper's experiments, in a folder that can be resumed. */
export class Lab {
  readonly run: ReturnType<typeof onWorkers>;
  readonly panels: Record<string, string> = {};
  private readonly trained: Table["rows"] = {};
  private spent = 0;

  /** The experiments train for as long as `shares` whole models take. */
  constructor(
    readonly options: LabOptions,
    private readonly shares: number,
  ) {
    this.run = onWorkers({ ...options, onProgress: undefined });
  }

  modelPath(name: string): string {
    // The last model, not the best: each method gets the same time, and real metal has no score to choose by.
    return join(this.options.output, "models", name, "latest.onnx");
  }

  async train(name: string, design: Design, data: TrainingData, share = 1): Promise<Model> {
    const { output, minutes, signal, threads, device, set } = this.options;
    await trainOn(async () => data, {
      ...design,
      preset: design.preset ?? "cpu",
      set: { ...design.set, ...set },
      output: join(output, "models", name),
      ...(minutes === undefined
        ? { coreMinutes: share * CORE_MINUTES_EACH }
        : { minutes: (share * minutes) / this.shares }),
      signal,
      threads,
      device,
      onProgress: ({ progress }) => this.report(`training ${name}`, share * progress),
    });
    this.spent += share;
    const model = await loadModel(design.method, this.modelPath(name));
    const { steps, coreMinutes, cleanSlices, metalSlices } = model.facts.training as Record<string, number>;
    this.trained[name] = [steps, coreMinutes, cleanSlices, metalSlices];
    return model;
  }

  /** The network alone: nothing is bypassed, filled in or put back. */
  running(model: Model) {
    return async ({ artifact: slice }: { artifact: Slice }) =>
      this.run("runNetwork", { order: await networkOrder(model, Infinity, this.options), slice });
  }

  get trainingTable(): Table {
    const columns = ["steps", "core-minutes", "clean slices", "slices with real metal"];
    return { title: "Training", note: "Each model is in `models/`, with its log.", columns, rows: this.trained };
  }

  /** Scores each method on every slice. With a `caption`, the first patients' results become a picture. */
  async score(patients: Patient[], trial: Trial, caption?: string): Promise<Record<string, Figure>> {
    const { name, metric, caseOf, methods, showsChange } = trial;
    const scores = Object.keys(methods).map((): Score[][] => patients.map(() => []));
    const pictures: Image[][] = [];
    for (const [p, slices] of patients.entries()) {
      this.report(`scoring ${name}, patient ${p + 1} of ${patients.length}`);
      const each = <T>(work: (index: number) => T | Promise<T>) =>
        mapInOrder([...slices.keys()], { ...this.options, onProgress: undefined }, async (i) => work(i));
      const cases = await each((i) => caseOf(restored(slices[i]), [p, i]));
      const shown = slices.length >> 1;
      const row: Image[] = [];
      // One method at a time, so that the workers keep its network open.
      for (const [m, method] of Object.values(methods).entries()) {
        scores[m][p] = await each(async (i) => {
          const { artifact, truth, mask } = cases[i];
          const result = { ...truth, values: await method(cases[i]) };
          if (i === shown)
            row.push(showsChange ? withValues(result, magnifiedChange(result.values, artifact.values)) : result);
          return this.run("score", [metric, result, truth, mask]);
        });
      }
      if (p < PANEL_PATIENTS) pictures.push([...row, cases[shown].truth]);
    }
    if (caption)
      await this.panel(name, `${caption} From the left: ${Object.keys(methods).join("; ")}; truth.`, pictures);
    return Object.fromEntries(Object.keys(methods).map((method, m) => [method, figureOf(scores[m])]));
  }

  async panel(name: string, caption: string, rows: Image[][]): Promise<void> {
    await writeWhole(join(this.options.output, `${name}.png`), panelPng(rows));
    this.panels[`${name}.png`] = caption;
  }

  report(task: string, share = 0): void {
    this.options.onProgress?.({ progress: (this.spent + share) / this.shares, task });
  }
}
