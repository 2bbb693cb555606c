import { ADAM_SCALARS, ADAM_VECTORS, type AdamSettings, type AdamState, buildAdamGraph } from "../../nn/adam.ts";
import { elementCount, type Shape } from "../../nn/tensor.ts";
import type { Objective } from "../../training/recipe.ts";
import { buildGradientGraph, getLossNames } from "../../training/replica.ts";
import type { Libtorch } from "./binding.ts";
import type { Handle } from "./dispatcher.ts";
import { GRADIENT_RULES } from "./gradient-rules.ts";
import { DeviceProgram, type DeviceTensors } from "./program.ts";
import type { Recording, Stream } from "./stream.ts";

/** One training step as a recording that updates the optimiser's state in place. */
export class TrainingStep {
  /** The batch, by input name. */
  readonly inputs: DeviceTensors = {};
  readonly inputShapes: Record<string, Shape>;
  /** `ADAM_SCALARS` for each objective in turn. */
  readonly scalars: Handle;
  /** The losses of `getLossNames`, then each objective's gradient norm. */
  readonly metrics: Handle;
  /** For each objective, a matrix whose rows are `ADAM_VECTORS`. */
  readonly states: Handle[];
  /** Views of the running average of the weights, by name. */
  readonly averagedWeights: DeviceTensors;
  readonly recording: Recording;
  private readonly programs: DeviceProgram[];
  private readonly ownedHandles: Handle[] = [];

  /** The state is undefined until `writeStates` is called. */
  constructor(
    private readonly torch: Libtorch,
    stream: Stream,
    objectives: Objective[],
    settings: AdamSettings,
    usesBfloat16: boolean,
  ) {
    const own = (handle: Handle) => this.ownedHandles[this.ownedHandles.push(handle) - 1];
    const createZeros = (shape: Shape) => own(torch.upload(new Float32Array(elementCount(shape)), shape));
    const createView = (tensor: Handle, start: number, shape: Shape) =>
      own(
        torch.runScoped(() => {
          const flat = torch.call("reshape", tensor, [-1]);
          return torch.call("reshape", torch.call("narrow", flat, 0, start, elementCount(shape)), shape);
        }),
      );
    const createRowViews = (tensor: Handle, names: readonly string[], length: number, start = 0): DeviceTensors =>
      Object.fromEntries(names.map((name, row) => [name, createView(tensor, start + row * length, [length])]));

    const lossNames = getLossNames(objectives);
    this.scalars = createZeros([objectives.length * ADAM_SCALARS.length]);
    this.metrics = createZeros([lossNames.length + objectives.length]);
    this.states = objectives.map(({ weights }) => createZeros([ADAM_VECTORS.length, weights.count]));
    const optimisers = objectives.map(({ weights }, i) => {
      const shapes = weights.tensors.map(({ shape }) => shape);
      return {
        program: new DeviceProgram(torch, buildAdamGraph(shapes, 1, settings), usesBfloat16),
        vectors: createRowViews(this.states[i], ADAM_VECTORS, weights.count),
        scalars: createRowViews(this.scalars, ADAM_SCALARS, 1, i * ADAM_SCALARS.length),
      };
    });
    const createWeightViews = (vectorName: keyof AdamState): DeviceTensors =>
      Object.fromEntries(
        objectives.flatMap(({ weights }, i) =>
          weights.layout.map(({ name, offset, shape }) => [
            name,
            createView(optimisers[i].vectors[vectorName], offset, shape),
          ]),
        ),
      );
    const weights = createWeightViews("weights");
    this.averagedWeights = createWeightViews("average");

    const gradientProgram = new DeviceProgram(torch, buildGradientGraph(objectives, GRADIENT_RULES), usesBfloat16);
    this.programs = [gradientProgram, ...optimisers.map(({ program }) => program)];
    this.inputShapes = Object.fromEntries(
      Object.entries(gradientProgram.inputShapes).filter(([name]) => !(name in weights)),
    );
    for (const [name, shape] of Object.entries(this.inputShapes)) this.inputs[name] = createZeros(shape);

    this.recording = stream.record(() =>
      torch.runScoped(() => {
        const results = gradientProgram.run({ ...weights, ...this.inputs });
        const norms = optimisers.map(({ program, vectors, scalars }, i) => {
          const updated = program.run({ ...vectors, ...scalars, gradient0: results[`gradient${i}`] });
          for (const name of ADAM_VECTORS) torch.copy(vectors[name], updated[name]);
          return updated.norm;
        });
        const losses = lossNames.map((name) => torch.call("reshape", results[name], [1]));
        torch.copy(this.metrics, torch.call("cat", [...losses, ...norms], 0));
      }),
    );
  }

  writeStates(states: AdamState[]): void {
    const { torch } = this;
    for (const [i, state] of states.entries()) {
      for (const [row, name] of ADAM_VECTORS.entries()) {
        torch.runScoped(() => torch.write(torch.call("narrow", this.states[i], 0, row, 1), state[name]));
      }
    }
  }

  /** Downloads `this.states`, or a copy of them. */
  readStates(states = this.states): AdamState[] {
    return states.map((state) => {
      const values = this.torch.download(state);
      const length = values.length / ADAM_VECTORS.length;
      const rows = ADAM_VECTORS.map((name, row) => [name, values.subarray(row * length, (row + 1) * length)]);
      return Object.fromEntries(rows);
    });
  }

  release(): void {
    this.recording.release();
    for (const program of this.programs) program.release();
    for (const handle of this.ownedHandles) this.torch.free(handle);
  }
}
