import { inOrder, type Shape, type Tensor } from "../../nn/tensor.ts";
import type { Libtorch } from "./binding.ts";
import type { Handle } from "./dispatcher.ts";
import { getIntegerValues, getScalarValue, lowerGraph } from "./lowering.ts";
import { OPERATORS, type OperatorCall, type Value } from "./operators.ts";

export type DeviceTensors = Record<string, Handle>;

interface Instruction extends Pick<OperatorCall, "attributes" | "shape"> {
  type: string;
  operandSlots: number[];
  resultSlot: number;
  /** The intermediates whose last use this is. */
  expiredSlots: number[];
}

/** Their vectorised CUDA kernels take a scalar only from the host. */
const ARITHMETIC = ["Add", "Sub", "Mul", "Div"];

const isHandle = (value: Value | undefined) => typeof value === "bigint";

/** Executes a graph whose inputs and outputs stay on the device. */
export class DeviceProgram {
  readonly inputShapes: Record<string, Shape> = {};
  private readonly inputSlots = new Map<string, number>();
  private readonly outputSlots: [name: string, slot: number][];
  private readonly instructions: Instruction[] = [];
  /** By slot. The slots of inputs and intermediates are undefined. */
  private readonly constants: (Value | undefined)[] = [];
  private readonly zero: Handle;

  constructor(
    private readonly torch: Libtorch,
    outputs: Record<string, Tensor>,
    usesBfloat16 = false,
  ) {
    const lowered = lowerGraph(Object.values(outputs), usesBfloat16);
    const slots = new Map<Tensor, number>();
    const addSlot = (value?: Value) => this.constants.push(value) - 1;
    const getSlot = (tensor: Tensor) => slots.get(tensor) as number;
    const lastUses = new Map<number, Instruction>();
    for (const tensor of inOrder(lowered)) {
      const { source, shape } = tensor;
      const isConstant = "values" in source;
      const resultSlot = addSlot(
        isConstant ? (getIntegerValues(tensor) ?? torch.upload(source.values as Float32Array, shape)) : undefined,
      );
      slots.set(tensor, resultSlot);
      if ("input" in source) {
        this.inputSlots.set(source.input, resultSlot);
        this.inputShapes[source.input] = shape;
      } else if (!isConstant) {
        const { type, inputs, attributes = {} } = source;
        if (!OPERATORS[type]) throw new Error(`the libtorch executor does not support the operator ${type}`);
        const operandSlots = inputs.map(getSlot);
        const scalar = ARITHMETIC.includes(type) ? getScalarValue(inputs[1]) : undefined;
        if (scalar !== undefined) operandSlots[1] = addSlot(torch.wrap(Float32Array.of(scalar), []));
        const instruction = { type, attributes, shape, operandSlots, resultSlot, expiredSlots: [] };
        this.instructions.push(instruction);
        for (const operand of inputs) if (operand.operation) lastUses.set(getSlot(operand), instruction);
      }
    }
    this.outputSlots = Object.keys(outputs).map((name, i) => [name, getSlot(lowered[i])]);
    for (const [, slot] of this.outputSlots) lastUses.delete(slot);
    for (const [slot, instruction] of lastUses) instruction.expiredSlots.push(slot);
    this.zero = torch.upload(Float32Array.of(0), []);
  }

  /** The outputs belong to the current scope. */
  run(inputs: DeviceTensors): DeviceTensors {
    const { torch, zero } = this;
    const values = [...this.constants];
    for (const [name, slot] of this.inputSlots) {
      if (!(name in inputs)) throw new Error(`the graph input "${name}" is missing`);
      values[slot] = inputs[name];
    }
    const freeSlot = (slot: number) => {
      const value = values[slot];
      if (isHandle(value)) torch.free(value);
      values[slot] = undefined;
    };
    try {
      torch.runUnscoped(() => {
        for (const { type, attributes, shape, operandSlots, resultSlot, expiredSlots } of this.instructions) {
          const operands = operandSlots.map((slot) => values[slot]);
          const [tensors, integers] = [operands.filter(isHandle), operands.filter((value) => Array.isArray(value))];
          const call = { torch, tensors, integers, attributes, shape, zero };
          values[resultSlot] = torch.runScoped(() => OPERATORS[type](call));
          expiredSlots.forEach(freeSlot);
        }
      });
      return Object.fromEntries(
        this.outputSlots.map(([name, slot]) => [name, torch.duplicate(values[slot] as Handle)]),
      );
    } finally {
      for (const { resultSlot } of this.instructions) freeSlot(resultSlot);
    }
  }

  release(): void {
    for (const handle of [this.zero, ...this.constants.filter(isHandle)]) this.torch.free(handle);
  }
}
