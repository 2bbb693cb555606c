import { z } from "zod";
import { InputError } from "../volume/errors.ts";
import { type Image, stacked } from "../volume/image.ts";
import { emitOnnx, readOnnx } from "./onnx.ts";
import type { Arrays } from "./parameters.ts";
import type { Runtime, Session } from "./runtime.ts";
import type { Tensor } from "./tensor.ts";

/** Raise this when an older release could misread a file, and keep reading the older formats. */
const FORMAT = 1;
const PREFIX = "destreak.";

type Kind = "model" | "checkpoint";

/** Models and checkpoints are both ONNX files whose metadata holds each fact as JSON. */
export function writeStored(kind: Kind, facts: object, outputs: Record<string, Tensor>, weights: Arrays): Uint8Array {
  const entries = Object.entries({ format: FORMAT, kind, ...facts });
  const metadata = Object.fromEntries(entries.map(([key, value]) => [PREFIX + key, JSON.stringify(value)]));
  return emitOnnx(outputs, { weights, metadata });
}

export function readStored<Facts>(kind: Kind, bytes: Uint8Array, schema: z.ZodType<Facts>) {
  const file = readOnnx(bytes);
  if (!file) throw new InputError(`is not a destreak ${kind}: it is not an ONNX file, or it is cut short`);
  const own = Object.entries(file.metadata).filter(([key]) => key.startsWith(PREFIX));
  const facts = Object.fromEntries(own.map(([key, json]) => [key.slice(PREFIX.length), JSON.parse(json)]));
  if (!facts.format) throw new InputError(`is an ONNX file, but not a destreak ${kind}`);
  if (facts.format > FORMAT) {
    throw new InputError(`has format ${facts.format}, and this destreak reads up to ${FORMAT}; upgrade destreak`);
  }
  if (facts.kind !== kind) throw new InputError(`is a destreak ${facts.kind}, not a ${kind}`);
  const { data, error } = schema.safeParse(facts);
  if (error) throw new InputError(`is a damaged ${kind}: its ${error.issues[0].path.join(".")} cannot be read`);
  return { facts: data, weights: file.weights };
}

/** The network sees (HU - centerHu) / unitHu. The graph does this itself: it takes HU and gives HU. */
export const normalisationSchema = z.strictObject({ centerHu: z.number(), unitHu: z.number().positive() });
export type Normalisation = z.infer<typeof normalisationSchema>;

const modelSchema = z.object({
  method: z.string(),
  normalisation: normalisationSchema,
  /** What rebuilds the network, and what its method needs to know to run it. */
  network: z.record(z.string(), z.unknown()),
  training: z.record(z.string(), z.unknown()),
});
export type ModelFacts = z.infer<typeof modelSchema>;

export interface Model {
  facts: ModelFacts;
  weights: Arrays;
  bytes: Uint8Array;
}

export function readModel(bytes: Uint8Array, methods: string | readonly string[]): Model {
  const model = { ...readStored("model", bytes, modelSchema), bytes };
  const wanted = [methods].flat();
  if (!wanted.includes(model.facts.method)) {
    throw new InputError(`is a model for ${model.facts.method}, not for ${wanted.join(" or ")}`);
  }
  return model;
}

/** A model, ready to run on images of any size. */
export interface Network {
  facts: ModelFacts;
  /** For a graph that takes `image` and gives `output`. */
  run(image: Image): Promise<Float32Array>;
  /** Takes each input as a list of its channels. */
  runAll(inputs: Record<string, Image[]>): Promise<Arrays>;
  release(): Promise<void>;
}

export async function openNetwork(runtime: Runtime, { facts, bytes }: Omit<Model, "weights">): Promise<Network> {
  return createNetwork(await runtime.open(bytes), facts);
}

export function createNetwork(session: Session, facts: ModelFacts): Network {
  const runAll: Network["runAll"] = async (inputs) => {
    const feeds = Object.entries(inputs).map(([name, channels]) => {
      const [{ rows, columns }] = channels;
      const values = stacked(
        channels.map((channel) => channel.values),
        rows * columns,
      );
      return [name, { values, shape: [1, channels.length, rows, columns] }];
    });
    const outputs = await session.run(Object.fromEntries(feeds));
    for (const values of Object.values(outputs)) {
      for (let i = 0; i < values.length; i++) {
        if (!Number.isFinite(values[i])) throw new InputError("the model's output is NaN or infinite");
      }
    }
    return outputs;
  };
  return {
    facts,
    runAll,
    run: async (image) => (await runAll({ image: [image] })).output,
    release: () => session.release(),
  };
}
