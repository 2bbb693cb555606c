import { withBlockedConvolutions } from "./blocked-convolution.ts";
import { emitOnnx } from "./onnx.ts";
import type { Arrays } from "./parameters.ts";
import { inOrder, type Shape, type Tensor } from "./tensor.ts";

export type Feeds = Record<string, { values: Float32Array; shape: Shape }>;

export interface Session {
  run(feeds: Feeds): Promise<Arrays>;
  release(): Promise<void>;
}

/** ONNX Runtime on one device. The platform supplies it, so that this layer also runs in a browser. */
export interface Runtime {
  readonly device: string;
  open(model: Uint8Array): Promise<Session>;
}

/** The part of ONNX Runtime's API that its native and web builds share. */
export function sessionOf<T>(
  session: { run(feeds: Record<string, T>): Promise<Record<string, { data: unknown }>>; release(): Promise<void> },
  Value: new (values: Float32Array, shape: Shape) => T,
): Session {
  return {
    async run(feeds) {
      const tensors = Object.entries(feeds).map(([name, { values, shape }]) => [name, new Value(values, shape)]);
      const results = await session.run(Object.fromEntries(tensors));
      return Object.fromEntries(Object.entries(results).map(([name, { data }]) => [name, data as Float32Array]));
    },
    release: () => session.release(),
  };
}

/** A graph of fixed shapes, ready to run. */
export interface Program {
  run(inputs: Arrays): Promise<Arrays>;
  release(): Promise<void>;
}

export async function compile(runtime: Runtime, outputs: Record<string, Tensor>): Promise<Program> {
  const names = Object.keys(outputs);
  const tensors = await withBlockedConvolutions(runtime, Object.values(outputs));
  // ONNX has one namespace, and an output often takes the name of the input that it updates.
  const session = await runtime.open(emitOnnx(Object.fromEntries(tensors.map((tensor, i) => [`output${i}`, tensor]))));
  const needed = inOrder(tensors).flatMap(({ source, shape }) => ("input" in source ? [{ ...source, shape }] : []));
  return {
    async run(inputs) {
      const feeds = Object.fromEntries(needed.map(({ input, shape }) => [input, { values: inputs[input], shape }]));
      const results = await session.run(feeds);
      return Object.fromEntries(names.map((name, i) => [name, results[`output${i}`]]));
    },
    release: () => session.release(),
  };
}
