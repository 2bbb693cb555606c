import { isDeepStrictEqual } from "node:util";
import type { Model } from "../../nn/model-file.ts";
import { type Checkpoint, writeCheckpoint } from "../../training/checkpoint.ts";
import type { TrainingData } from "../../training/data.ts";
import { firstCheckpoint, progressOf, runTraining, type TrainingProgress } from "../../training/loop.ts";
import { RECIPES, type TrainableMethod } from "../../training/recipes/index.ts";
import type { Plan } from "../../training/replica.ts";
import { changedSettings, type Settings } from "../../training/settings.ts";
import type { Trainer } from "../../training/trainer.ts";
import { InputError, UsageError } from "../../volume/errors.ts";
import { withFile } from "../io/files.ts";
import { checkApart } from "../io/output.ts";
import { loadModel } from "../models.ts";
import { coresFor, type JobOptions } from "../pool.ts";
import { RunFolder } from "../run-folder.ts";
import { readTrainingData, type TrainingFolders } from "../training-data.ts";
import { startTrainingWorkers } from "../training-workers.ts";
import { checkChoice, checkSeed } from "./checks.ts";

export interface TrainOptions extends TrainingFolders, JobOptions<TrainingProgress> {
  method: TrainableMethod;
  /** The run's folder. If it holds a checkpoint, the run resumes. */
  output: string;
  /** The run's whole budget, earlier sittings included. With none of the three, 60 minutes. */
  minutes?: number;
  /** Processor time over all cores, which other programs cannot eat into. */
  coreMinutes?: number;
  steps?: number;
  preset?: string;
  /** Changes to the preset, by dotted path. */
  set?: Record<string, unknown>;
  /** A model whose network and weights the run starts from. */
  from?: string;
  seed?: number;
  device?: string;
}

type RunOptions = Omit<TrainOptions, "clean"> & Partial<TrainingFolders>;

export interface TrainResult {
  /** The path of the model that did best on the validation patients. */
  model: string;
  bestPsnrDb: number | null;
  steps: number;
  minutes: number;
  /** The step that this call went on from; 0 for a new run. */
  resumedAt: number;
}

const DEFAULT_MINUTES = 60;

export function train(options: TrainOptions): Promise<TrainResult> {
  return trainOn(() => readTrainingData(options), options);
}

/** With data that is loaded only if the run has work left. */
export async function trainOn(loadData: () => Promise<TrainingData>, options: RunOptions): Promise<TrainResult> {
  const { method, output, steps = Infinity, coreMinutes = Infinity, device = "cpu", signal, onProgress } = options;
  checkChoice("method", method, Object.keys(RECIPES));
  const minutes = options.minutes ?? (Math.min(steps, coreMinutes) === Infinity ? DEFAULT_MINUTES : Infinity);
  if (!(minutes > 0 && coreMinutes > 0 && steps > 0)) throw new UsageError("minutes and steps must be above 0");
  const budget = { seconds: 60 * minutes, coreSeconds: 60 * coreMinutes, steps };
  const cores = coresFor(options);

  await withFile(output, () => checkApart(output, [options.clean, options.metal, options.validation, options.from]));
  const folder = new RunFolder(output);
  const last = await folder.lastCheckpoint();
  const from = options.from === undefined ? undefined : await loadModel(method, options.from);
  const { settings, seed } = last ? resumed(last, options, from) : requested(options, from);
  if (settings.executor === "libtorch") {
    checkChoice("device", device, ["cpu", "cuda"]);
    if (!RECIPES[method].planCrops) throw new UsageError(`${method} does not support the executor "libtorch"`);
  }
  const resultOf = (run: Checkpoint) => ({
    model: folder.modelPath,
    bestPsnrDb: run.bestPsnrDb,
    steps: run.step,
    minutes: run.seconds / 60,
    resumedAt: last?.step ?? 0,
  });
  if (last && last.bestPsnrDb !== null && progressOf(last, budget) >= 1) return resultOf(last);

  const plan: Plan = { method, settings, seed, data: await loadData() };
  RECIPES[method].check(plan.data, settings);
  const start = last ?? firstCheckpoint(plan, from);
  await folder.rewindLog(start.step);

  const { validators, createTrainer, pools } = startTrainingWorkers(plan, device, cores);
  let trainer: Trainer | undefined;
  try {
    trainer = await createTrainer(start);
    // Without a checkpoint, the files that come next would make this a folder that cannot be resumed.
    if (!last && from) await folder.saveCheckpoint(writeCheckpoint(start));
    const workplace = { trainer, validators, cpuSeconds, store: folder, signal, onProgress };
    return resultOf(await runTraining(plan, start, budget, workplace));
  } finally {
    await trainer?.release();
    await Promise.all(pools.map((pool) => pool.close()));
  }
}

function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function requested({ method, preset = "cpu", set = {}, seed = 0 }: RunOptions, from?: Model) {
  const { presets, schema } = RECIPES[method];
  checkChoice("preset", preset, Object.keys(presets));
  checkSeed(seed);
  const inherited = from ? { network: from.facts.network, normalisation: from.facts.normalisation } : {};
  // Parsing adds the defaults of settings that are newer than the model.
  const base: Settings = changedSettings(schema, { ...presets[preset], ...inherited }, {});
  const settings: Settings = changedSettings(schema, base, set);
  if (from && !isDeepStrictEqual([settings.network, settings.normalisation], [base.network, base.normalisation])) {
    throw new UsageError("--from brings its own network and normalisation, so they cannot be set");
  }
  return { settings, seed };
}

/** A run keeps its settings. Asking for others is a mistake, not a wish to drop what was learned. */
function resumed(last: Checkpoint, options: RunOptions, from?: Model) {
  const { method, output, preset, set = {}, seed = last.seed } = options;
  if (last.method !== method) throw new InputError(`${output}: is a run of ${last.method}; choose another output`);
  const { schema } = RECIPES[method];
  const settings = schema.parse(last.settings);
  const asked = preset === undefined ? changedSettings(schema, settings, set) : requested(options, from).settings;
  const sameStart = !from || isDeepStrictEqual(from.facts.training, last.startedFrom);
  if (!isDeepStrictEqual(asked, settings) || seed !== last.seed || !sameStart) {
    throw new InputError(
      `${output}: was started with other settings; leave them out to resume, or choose another output`,
    );
  }
  return { settings, seed };
}
