import { z } from "zod";
import { ADAM_VECTORS, type AdamState } from "../nn/adam.ts";
import { readStored, writeStored } from "../nn/model-file.ts";
import { input } from "../nn/tensor.ts";
import { InputError } from "../volume/errors.ts";

const factsSchema = z.object({
  method: z.string(),
  settings: z.record(z.string(), z.unknown()),
  seed: z.number(),
  step: z.int(),
  /** On the clock, and of processor time. */
  seconds: z.number(),
  coreSeconds: z.number(),
  /** The validation score of the model that is kept. */
  bestPsnrDb: z.number().nullable(),
  /** While adapting a model to real metal, the score below which it counts as damaged. */
  leastPsnrDb: z.number().optional(),
  /** The training facts of the model that this run started from. */
  startedFrom: z.record(z.string(), z.unknown()).nullable(),
});

/** All that a run needs to go on: its facts, and the optimiser's state for each objective. */
export type Checkpoint = z.infer<typeof factsSchema> & { states: AdamState[] };

export function writeCheckpoint({ states, ...facts }: Checkpoint): Uint8Array {
  const vectors = states.flatMap((state, i) => ADAM_VECTORS.map((part) => [`${part}${i}`, state[part]] as const));
  const outputs = vectors.map(([name, { length }]) => [`stored.${name}`, input(name, [length])]);
  return writeStored(
    "checkpoint",
    { ...facts, objectives: states.length },
    Object.fromEntries(outputs),
    Object.fromEntries(vectors),
  );
}

export function readCheckpoint(bytes: Uint8Array): Checkpoint {
  const { facts, weights } = readStored("checkpoint", bytes, factsSchema.extend({ objectives: z.int().max(16) }));
  const { objectives, ...rest } = facts;
  const states = Array.from({ length: objectives }, (_, i) => {
    if (ADAM_VECTORS.some((part) => !weights[`${part}${i}`])) {
      throw new InputError("is a damaged checkpoint: it lacks weights");
    }
    return Object.fromEntries(ADAM_VECTORS.map((part) => [part, weights[`${part}${i}`]])) as AdamState;
  });
  return { ...rest, states };
}
