import { Adam, type AdamState } from "../nn/adam.ts";
import type { Runtime } from "../nn/runtime.ts";
import { type Plan, type Replica, trace } from "./replica.ts";

export interface StepMetrics {
  /** The loss terms by name, for each batch of the step. */
  losses: Record<string, number>[];
  /** Each objective's gradient norm before clipping. */
  norms: number[];
}

/** Owns the optimiser's state, and takes the steps that the training loop schedules. */
export interface Trainer {
  /** The maximum length of `rates` in `runSteps`. */
  readonly stepsPerCall: number;
  /** Whether steps can continue while the workers validate. */
  readonly isConcurrent: boolean;
  /** Takes one step for each learning rate. `firstStep` counts from 0. */
  runSteps(firstStep: number, rates: number[]): Promise<StepMetrics[]>;
  getStates(): AdamState[];
  /** The states before the last `runSteps`. */
  getPreviousStates(): AdamState[];
  /** Additional fields for the log. */
  getStatistics(): Record<string, unknown>;
  release(): Promise<void>;
}

/** Averages the gradients of `replicas`, and runs the optimiser on `runtime`. */
export async function createReplicaTrainer(
  plan: Plan,
  initialStates: AdamState[],
  replicas: Pick<Replica, "step">[],
  runtime: Runtime,
): Promise<Trainer> {
  const { objectives } = trace(plan);
  const optimisers = await Promise.all(
    objectives.map(({ weights }) => {
      const shapes = weights.tensors.map(({ shape }) => shape);
      return Adam.create(runtime, shapes, replicas.length, plan.settings.adam);
    }),
  );
  let [states, previousStates] = [initialStates, initialStates];
  return {
    stepsPerCall: 1,
    isConcurrent: false,
    async runSteps(step, [rate]) {
      const weights = states.map((state) => state.weights);
      const results = await Promise.all(replicas.map((replica) => replica.step(step, weights)));
      const updates = await Promise.all(
        optimisers.map((adam, i) => {
          const gradients = results.map((result) => result.gradients[i]);
          return adam.step(states[i], gradients, step + 1, rate * (objectives[i].pace ?? 1));
        }),
      );
      [previousStates, states] = [states, updates.map(({ state }) => state)];
      return [{ losses: results.map(({ losses }) => losses), norms: updates.map(({ norm }) => norm) }];
    },
    getStates: () => states,
    getPreviousStates: () => previousStates,
    getStatistics: () => ({}),
    async release() {
      await Promise.all(optimisers.map((adam) => adam.release()));
    },
  };
}
