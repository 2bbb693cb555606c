import { InputError } from "../../volume/errors.ts";
import { bindChecked, bindReturning, loadKoffi, type NativeLibrary } from "./library.ts";

/** An owning reference to a libtorch tensor. It is an address, so it is valid in every thread of the process. */
export type Handle = bigint;

/** Booleans are passed as 0 or 1, and an absent optional as `undefined`. */
type Argument = Handle | number | undefined | readonly (Handle | number)[];
type Encoder = (value: Argument) => bigint;

/** Version 2.10, which fixes the encoding of arguments for later libraries too. */
const ABI_VERSION = (2n << 56n) | (10n << 48n);

const CONVOLUTION_OPTIONS = "int[] int[] int[] int int[] int";

/** Parameter types of the ATen operators in use. The dispatcher takes every parameter, defaults included. */
const SIGNATURES = {
  abs: "Tensor",
  avg_pool2d: "Tensor int[] int[] int[] int int int?",
  cat: "Tensor[] int",
  "clamp.Tensor": "Tensor Tensor? Tensor?",
  convolution: `Tensor Tensor Tensor? ${CONVOLUTION_OPTIONS}`,
  convolution_backward: `Tensor Tensor Tensor int[]? ${CONVOLUTION_OPTIONS} int[]`,
  "div.Tensor": "Tensor Tensor",
  exp: "Tensor",
  expand: "Tensor int[] int",
  heaviside: "Tensor Tensor",
  log: "Tensor",
  matmul: "Tensor Tensor",
  "mean.dim": "Tensor int[]? int int?",
  "mul.Tensor": "Tensor Tensor",
  narrow: "Tensor int int int",
  permute: "Tensor int[]",
  relu: "Tensor",
  reshape: "Tensor int[]",
  sigmoid: "Tensor",
  sign: "Tensor",
  sqrt: "Tensor",
  "sum.dim_IntList": "Tensor int[]? int int?",
  take: "Tensor Tensor",
  tanh: "Tensor",
  thnn_conv2d: "Tensor Tensor int[] Tensor? int[] int[]",
  _to_copy: "Tensor int? int? int? int? int int?",
};

export type OperatorName = keyof typeof SIGNATURES;
/** Calls an operator and returns its first `resultCount` results. The arguments stay owned by the caller. */
export type Dispatcher = (name: OperatorName, values: Argument[], resultCount: number) => Handle[];

export function createDispatcher(core: NativeLibrary): Dispatcher {
  if (BigInt(core.func("aoti_torch_abi_version", "uint64", [])()) < ABI_VERSION) {
    throw new InputError("the libtorch executor requires libtorch 2.10 or later");
  }
  const koffi = loadKoffi();
  const callDispatcher = core.func("torch_call_dispatcher", "int32", ["str", "str", "void*", "uint64"]);
  const duplicateHandle = bindReturning(core, "aoti_torch_new_tensor_handle", ["uint64"]);
  const createList = bindReturning(core, "torch_new_list_reserve_size", ["size_t"]);
  const appendToList = bindChecked(core, "torch_list_push_back", ["uint64", "uint64"]);
  // C++'s operator new, because the callee frees an optional's storage with operator delete.
  const allocateBytes = core.func("_Znwm", "void*", ["size_t"]);

  // The callee takes ownership of every tensor, list and optional that it is passed.
  const createEncoder = (type: string): Encoder => {
    if (type === "Tensor") return duplicateHandle;
    if (type === "int") return (value) => BigInt.asUintN(64, BigInt(value as number));
    const encodeItem = createEncoder(type.replace(/(\?|\[\])$/, ""));
    if (type.endsWith("?")) {
      return (value) => {
        if (value === undefined) return 0n;
        const storage = allocateBytes(8);
        koffi.encode(storage, "uint64", encodeItem(value));
        return koffi.address(storage);
      };
    }
    return (value) => {
      const items = value as readonly (Handle | number)[];
      const list = createList(items.length);
      for (const item of items) appendToList(list, encodeItem(item));
      return list;
    };
  };

  const operators = Object.fromEntries(
    Object.entries(SIGNATURES).map(([name, signature]) => {
      const [baseName, overload = ""] = name.split(".");
      return [
        name,
        { qualifiedName: `aten::${baseName}`, overload, encoders: signature.split(" ").map(createEncoder) },
      ];
    }),
  );
  const stack = new BigUint64Array(16);
  return (name, values, resultCount) => {
    const { qualifiedName, overload, encoders } = operators[name];
    for (let i = 0; i < encoders.length; i++) stack[i] = encoders[i](values[i]);
    if (callDispatcher(qualifiedName, overload, stack, ABI_VERSION) !== 0) {
      throw new Error(`libtorch operator ${name} failed`);
    }
    return Array.from({ length: resultCount }, (_, i) => stack[i]);
  };
}
