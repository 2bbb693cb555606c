import { average, meanScore } from "../evaluation/metrics.ts";
import { panelPng } from "../formats/png.ts";
import { startingState } from "../nn/adam.ts";
import type { Model } from "../nn/model-file.ts";
import { InputError } from "../volume/errors.ts";
import { Random } from "../volume/random.ts";
import { type Checkpoint, writeCheckpoint } from "./checkpoint.ts";
import { spreadOver } from "./data.ts";
import { exportModel } from "./model-export.ts";
import { type Plan, type Replica, trace } from "./replica.ts";
import { learningRate } from "./settings.ts";
import type { Trainer } from "./trainer.ts";

/** Totals for the run, earlier sittings included. It ends at the first that is reached. */
export interface Budget {
  seconds: number;
  coreSeconds: number;
  steps: number;
}

/** Where a run's files go. Each save must replace the file whole or not at all. */
export interface RunStore {
  saveCheckpoint(bytes: Uint8Array): Promise<void>;
  saveModel(bytes: Uint8Array, isBest: boolean): Promise<void>;
  savePreview(step: number, png: Uint8Array): Promise<void>;
  log(entry: { step: number } & Record<string, unknown>): Promise<void>;
}

export interface TrainingProgress {
  step: number;
  /** From 0 to 1. */
  progress: number;
  secondsLeft: number;
  loss: number;
  bestPsnrDb: number | null;
}

export interface Workplace {
  /** Initialised with the states of the checkpoint that the run starts from. */
  trainer: Trainer;
  validators: Pick<Replica, "validate">[];
  /** The processor time that the run's threads have had, from any starting point. */
  cpuSeconds(): number;
  store: RunStore;
  signal?: AbortSignal;
  onProgress?: (progress: TrainingProgress) => void;
}

const LOG_SECONDS = 5;
const CHECKPOINT_SECONDS = 15;
/** A concurrent trainer's device idles during a checkpoint, and each validation triggers one anyway. */
const CONCURRENT_CHECKPOINT_SECONDS = 120;
const VALIDATION_SECONDS = 60;
/** Validation waits this many times its own duration, so that it takes a twentieth of a run at most. */
const VALIDATION_PAUSE = 20;
const PREVIEW_SLICES = 2;
const ADAPTATION_COST_DB = 1;

export function firstCheckpoint(plan: Plan, from?: Model): Checkpoint {
  const random = new Random(plan.seed);
  const { method, settings, seed } = plan;
  const states = trace(plan).objectives.map(({ weights }) => startingState(weights.initialise(random, from?.weights)));
  const startedFrom = from?.facts.training ?? null;
  return { method, settings, seed, step: 0, seconds: 0, coreSeconds: 0, bestPsnrDb: null, startedFrom, states };
}

export function progressOf({ step, seconds, coreSeconds }: Checkpoint, budget: Budget): number {
  return Math.max(step / budget.steps, seconds / budget.seconds, coreSeconds / budget.coreSeconds);
}

/** The one training loop. It goes on from `start` until the budget is spent, and gives the last checkpoint. */
export async function runTraining(
  plan: Plan,
  start: Checkpoint,
  budget: Budget,
  workplace: Workplace,
): Promise<Checkpoint> {
  const { trainer, cpuSeconds, store, signal, onProgress } = workplace;
  const checkpointSeconds = trainer.isConcurrent ? CONCURRENT_CHECKPOINT_SECONDS : CHECKPOINT_SECONDS;
  const run = { ...start };
  const [began, cpuBefore] = [performance.now(), cpuSeconds()];
  const tick = () => {
    run.seconds = start.seconds + (performance.now() - began) / 1000;
    run.coreSeconds = start.coreSeconds + cpuSeconds() - cpuBefore;
  };
  const due = { log: run.seconds, checkpoint: run.seconds, validation: run.seconds + VALIDATION_SECONDS };
  const runValidation = async () => {
    const snapshot = { ...run, states: trainer.getStates() };
    run.bestPsnrDb = await validate(plan, snapshot, workplace);
    if (snapshot.leastPsnrDb !== undefined) run.leastPsnrDb = snapshot.leastPsnrDb;
    tick();
    due.validation = run.seconds + Math.max(VALIDATION_SECONDS, VALIDATION_PAUSE * (run.seconds - snapshot.seconds));
  };
  let pendingValidation: Promise<void> | undefined;
  let validationError: unknown;
  const startValidation = () => {
    due.validation = Infinity;
    pendingValidation = runValidation().then(
      () => {
        due.checkpoint = 0;
      },
      (error) => {
        validationError = error;
      },
    );
  };
  const validateAndSave = async () => {
    await pendingValidation;
    await runValidation();
    run.states = trainer.getStates();
    await store.saveCheckpoint(writeCheckpoint(run));
  };

  try {
    // A model that we start from is the one to beat.
    if (run.step === 0 && run.startedFrom) await validateAndSave();
    let recent: Record<string, number>[] = [];
    let lastLogged = { step: run.step, seconds: run.seconds };
    let shownLoss = 0;
    let progress = 0;
    while (progress < 1) {
      const stepCount = Math.max(1, Math.min(trainer.stepsPerCall, Math.ceil(budget.steps - run.step)));
      const rates = Array.from({ length: stepCount }, (_, i) => {
        const step = run.step + i;
        return learningRate(plan.settings, step + 1, Math.min(1, progressOf({ ...run, step }, budget)));
      });
      for (const [i, { losses, norms }] of (await trainer.runSteps(run.step, rates)).entries()) {
        recent.push(...losses);
        if (![...losses.flatMap(Object.values), ...norms].every(Number.isFinite)) {
          throw new InputError(
            `the loss turned NaN at step ${run.step + i + 1}; the last good checkpoint is kept. Try a lower rate`,
          );
        }
      }
      if (validationError) throw validationError;

      // The previous weights are saved: they are known to give a finite loss, and the new ones are not yet.
      tick();
      if (signal?.aborted || run.seconds >= due.checkpoint) {
        due.checkpoint = run.seconds + checkpointSeconds;
        await store.saveCheckpoint(writeCheckpoint({ ...run, states: trainer.getPreviousStates() }));
        signal?.throwIfAborted();
      }
      run.step += stepCount;

      progress = Math.min(1, progressOf(run, budget));
      if (run.seconds >= due.log || progress === 1) {
        const { step, seconds } = run;
        const losses = Object.fromEntries(
          Object.keys(recent[0]).map((name) => [name, average(recent.map((all) => all[name]))]),
        );
        const stepsPerSecond = (step - lastLogged.step) / (seconds - lastLogged.seconds);
        const statistics = trainer.isConcurrent ? { stepsPerSecond, ...trainer.getStatistics() } : {};
        await store.log({ step, seconds, rate: rates.at(-1), ...losses, ...statistics });
        [recent, shownLoss, due.log, lastLogged] = [[], losses.loss, seconds + LOG_SECONDS, { step, seconds }];
      }
      const secondsLeft = (run.seconds * (1 - progress)) / progress;
      onProgress?.({ step: run.step, progress, secondsLeft, loss: shownLoss, bestPsnrDb: run.bestPsnrDb });
      if (progress < 1 && run.seconds >= due.validation) {
        if (trainer.isConcurrent) startValidation();
        else await validateAndSave();
      }
    }
    await validateAndSave();
    return run;
  } finally {
    await pendingValidation;
  }
}

/** Scores the averaged weights on patients that training never sees, and keeps them if they are the best so far. */
async function validate(plan: Plan, run: Checkpoint, { validators, store }: Workplace): Promise<number> {
  const { data, settings, seed } = plan;
  const weights = Object.assign(
    {},
    ...trace(plan).objectives.map((objective, i) => objective.weights.unpack(run.states[i].average)),
  );
  const indices = spreadOver(data.validation, settings.validationSlices).map((_, i) => i);
  const { facts, bytes } = exportModel(plan, weights, {});
  const shares = validators.map((validator, rank) =>
    validator.validate(
      { facts, bytes },
      indices.filter((i) => i % validators.length === rank),
    ),
  );
  const results = (await Promise.all(shares)).flat();
  const { psnrDb, ssim } = meanScore(results.map(({ output }) => output));
  const validation = {
    psnrDb,
    ssim,
    inputPsnrDb: meanScore(results.map(({ input }) => input)).psnrDb,
    slices: results.length,
  };

  // No score measures adaptation to real metal. There the newest model is kept, unless it has begun to do harm.
  if (run.step === 0 && data.metal.length > 0) run.leastPsnrDb = psnrDb - ADAPTATION_COST_DB;
  const isBest = psnrDb > (run.leastPsnrDb ?? run.bestPsnrDb ?? -Infinity);
  await store.log({ step: run.step, seconds: run.seconds, validation, best: isBest });
  await store.savePreview(run.step, panelPng(results.slice(0, PREVIEW_SLICES).map(({ images }) => images)));

  const training = {
    steps: run.step,
    coreMinutes: Math.round(run.coreSeconds / 6) / 10,
    workers: validators.length,
    seed,
    cleanPatients: data.clean.length,
    cleanSlices: data.clean.flat().length,
    metalSlices: data.metal.length,
    validation,
    startedFrom: run.startedFrom,
  };
  await store.saveModel(exportModel(plan, weights, training).bytes, isBest);
  return isBest ? psnrDb : (run.bestPsnrDb as number);
}
