import { create, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import {
  type AttributeProtoSchema,
  AttributeProto_AttributeType as AttributeType,
  TensorProto_DataType as DataType,
  ModelProtoSchema,
  type NodeProtoSchema,
} from "onnx-buf";
import type { Arrays } from "./parameters.ts";
import { type Attribute, inOrder, type Shape, type Tensor } from "./tensor.ts";

const IR_VERSION = 8n;
const OPSET = 18n;

export interface Embedded {
  /** Inputs named here are stored in the file as constants. */
  weights?: Arrays;
  metadata?: Record<string, string>;
}

/** The ONNX model that computes `outputs`. */
export function emitOnnx(outputs: Record<string, Tensor>, { weights = {}, metadata = {} }: Embedded = {}): Uint8Array {
  const names = new Map<Tensor, string>();
  const emitted = new Map<string, string>();
  const node: MessageInitShape<typeof NodeProtoSchema>[] = [];
  const initializer = [];
  const input = [];
  const domains = new Set([""]);

  for (const tensor of inOrder(Object.values(outputs))) {
    const { source, shape } = tensor;
    const operands = "type" in source ? source.inputs.map((operand) => names.get(operand) as string) : [];
    // ONNX Runtime would merge repeated steps and constants too, but takes seconds over it.
    const meaning = JSON.stringify([shape, { ...source, inputs: operands }], (_, value) =>
      ArrayBuffer.isView(value) ? `${value.constructor.name} ${value}` : value,
    );
    const twin = emitted.get(meaning);
    const name = twin ?? ("input" in source ? source.input : `t${names.size}`);
    names.set(tensor, name);
    if (twin) continue;
    emitted.set(meaning, name);
    if ("type" in source) {
      domains.add(source.domain ?? "");
      node.push({
        opType: source.type,
        domain: source.domain,
        input: operands,
        output: [name],
        attribute: Object.entries(source.attributes ?? {}).map(([key, value]) => attribute(key, value)),
      });
    } else if ("values" in source) initializer.push(stored(name, shape, source.values));
    else if (name in weights) initializer.push(stored(name, shape, weights[name]));
    else input.push(declared(name, shape));
  }

  const output = Object.entries(outputs).map(([name, tensor]) => {
    node.push({ opType: "Identity", input: [names.get(tensor) as string], output: [name] });
    return declared(name, tensor.shape);
  });
  const model = create(ModelProtoSchema, {
    irVersion: IR_VERSION,
    producerName: "destreak",
    opsetImport: [...domains].map((domain) => ({ domain, version: domain ? 1n : OPSET })),
    graph: { name: "destreak", node, initializer, input, output },
    metadataProps: Object.entries(metadata).map(([key, value]) => ({ key, value })),
  });
  return toBinary(ModelProtoSchema, model);
}

/** What `emitOnnx` embedded, or undefined for bytes that are not ONNX. */
export function readOnnx(bytes: Uint8Array): Required<Embedded> | undefined {
  try {
    const { graph, metadataProps } = fromBinary(ModelProtoSchema, bytes);
    if (!graph) return undefined;
    const floats = graph.initializer.filter(({ dataType }) => dataType === DataType.FLOAT);
    return {
      weights: Object.fromEntries(floats.map((t) => [t.name, new Float32Array(new Uint8Array(t.rawData).buffer)])),
      metadata: Object.fromEntries(metadataProps.map(({ key, value }) => [key, value])),
    };
  } catch {
    return undefined;
  }
}

function stored(name: string, shape: Shape, values: Float32Array | BigInt64Array) {
  return {
    name,
    dims: shape.map(BigInt),
    dataType: values instanceof Float32Array ? DataType.FLOAT : DataType.INT64,
    rawData: new Uint8Array(values.buffer as ArrayBuffer, values.byteOffset, values.byteLength),
  };
}

function declared(name: string, shape: Shape) {
  const dim = shape.map((size, axis) => ({
    value: Number.isNaN(size)
      ? { case: "dimParam" as const, value: `${name}_${["batch", "channels", "rows", "columns"][axis]}` }
      : { case: "dimValue" as const, value: BigInt(size) },
  }));
  return {
    name,
    type: { value: { case: "tensorType" as const, value: { elemType: DataType.FLOAT, shape: { dim } } } },
  };
}

function attribute(name: string, value: Attribute): MessageInitShape<typeof AttributeProtoSchema> {
  if (typeof value === "number") return { name, type: AttributeType.INT, i: BigInt(value) };
  if (typeof value === "string") return { name, type: AttributeType.STRING, s: new TextEncoder().encode(value) };
  if ("float" in value) return { name, type: AttributeType.FLOAT, f: value.float };
  return { name, type: AttributeType.INTS, ints: value.map(BigInt) };
}
