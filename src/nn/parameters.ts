import type { Random } from "../volume/random.ts";
import { elementCount, input, type Shape, type Tensor } from "./tensor.ts";

export type Initialiser = (random: Random) => number;

/** Values by name: the weights of a network, or the inputs or outputs of a graph. */
export type Arrays = Record<string, Float32Array>;

interface Parameter {
  tensor: Tensor;
  initialise: Initialiser;
}

/** The weights of networks, by dotted name. Asking for a name again gives the same weight, which is how to share. */
export class Parameters {
  constructor(
    private readonly prefix = "",
    private readonly byName = new Map<string, Parameter>(),
  ) {}

  scope(name: string): Parameters {
    return new Parameters(`${this.prefix}${name}.`, this.byName);
  }

  get(name: string, shape: Shape, initialise: Initialiser): Tensor {
    const fullName = this.prefix + name;
    const parameter = this.byName.get(fullName) ?? { tensor: input(fullName, shape), initialise };
    this.byName.set(fullName, parameter);
    return parameter.tensor;
  }

  get tensors(): Tensor[] {
    return this.entries().map(([, { tensor }]) => tensor);
  }

  get count(): number {
    return this.tensors.reduce((count, { shape }) => count + elementCount(shape), 0);
  }

  /** Starting values for this scope as one vector, which is how the optimiser holds them. */
  initialise(random: Random, known: Arrays = {}): Float32Array {
    const vector = new Float32Array(this.count);
    const views = this.unpack(vector);
    for (const [name, { initialise }] of this.entries()) {
      views[name].set(known[name] ?? views[name].map(() => initialise(random)));
    }
    return vector;
  }

  /** Where each weight is in such a vector. */
  get layout(): { name: string; offset: number; shape: Shape }[] {
    let end = 0;
    return this.entries().map(([name, { tensor }]) => {
      const offset = end;
      end += elementCount(tensor.shape);
      return { name, offset, shape: tensor.shape };
    });
  }

  /** Views into such a vector, by name. */
  unpack(vector: Float32Array): Arrays {
    return Object.fromEntries(
      this.layout.map(({ name, offset, shape }) => [name, vector.subarray(offset, offset + elementCount(shape))]),
    );
  }

  // Sorted, so that a stored vector does not depend on the order in which the code asks for weights.
  private entries(): [string, Parameter][] {
    return [...this.byName].filter(([name]) => name.startsWith(this.prefix)).sort(([a], [b]) => (a < b ? -1 : 1));
  }
}
