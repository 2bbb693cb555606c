import { elementCount, type Shape } from "../../nn/tensor.ts";
import { createDispatcher, type Dispatcher, type Handle, type OperatorName } from "./dispatcher.ts";
import { bindChecked, bindReturning, loadLibtorch, type NativeLibrary } from "./library.ts";

export type Device = "cpu" | "cuda";
export type DataType = "float16" | "bfloat16" | "float32" | "float64" | "int64";
type HostArray = Float32Array | Float64Array;

const toInt64 = (values: readonly number[]) => BigInt64Array.from(values, BigInt);
const getDataType = (values: HostArray) => (values instanceof Float32Array ? "float32" : "float64");

function bindFunctions(core: NativeLibrary, backend: NativeLibrary, device: Device) {
  const [handle, pointer] = ["uint64", "void*"];
  const typeAndDevice = ["int32", "int32", "int32"];
  return {
    free: bindChecked(core, "aoti_torch_delete_tensor_object", [handle]),
    copy: bindChecked(core, "aoti_torch_copy_", [handle, handle, "int32"]),
    duplicate: bindReturning(core, "aoti_torch_new_tensor_handle", [handle]),
    getRank: bindReturning(core, "aoti_torch_get_dim", [handle]),
    getSize: bindReturning(core, "aoti_torch_get_size", [handle, "int64"]),
    allocate: bindReturning(core, "aoti_torch_empty_strided", ["int64", pointer, pointer, ...typeAndDevice]),
    wrap: bindReturning(core, "aoti_torch_create_tensor_from_blob", [
      ...[pointer, "int64", pointer, pointer, "int64"],
      ...typeAndDevice,
    ]),
    // These operators have Scalar parameters, which the dispatcher's C interface cannot pass.
    subtract: bindReturning(core, "aoti_torch_aten_subtract_Tensor", [handle, handle, "double"]),
    pad: bindReturning(core, "aoti_torch_aten_pad", [handle, pointer, "int64", "str", pointer]),
    baddbmm: bindChecked(backend, `aoti_torch_${device}_baddbmm_out`, [...Array(4).fill(handle), "double", "double"]),
  };
}

/** The rank, sizes and strides of a contiguous tensor, as the C functions take them. */
function describeLayout(shape: Shape) {
  return [shape.length, toInt64(shape), toInt64(shape.map((_, axis) => elementCount(shape.slice(axis + 1))))];
}

/**
 * Tensors on one device, through libtorch's stable C ABI. Every handle that a method returns belongs to the innermost
 * `runScoped`, or to the caller outside any.
 */
export class Libtorch {
  readonly libraries: ReturnType<typeof loadLibtorch>;
  private readonly native: ReturnType<typeof bindFunctions>;
  private readonly dispatch: Dispatcher;
  private readonly constants = new Map<string, number>();
  /** Keeps the arrays that tensors point into from being garbage collected. */
  private readonly wrappedArrays = new Map<Handle, HostArray>();
  private scope: Handle[] | undefined;

  constructor(readonly device: Device) {
    this.libraries = loadLibtorch(device);
    const { core, backend } = this.libraries;
    this.dispatch = createDispatcher(core);
    this.native = bindFunctions(core, backend, device);
    // at::set_num_threads. The other cores simulate, and idle OpenMP threads would spin on them.
    core.func("_ZN2at15set_num_threadsEi", "void", ["int"])(1);
  }

  /** Frees the handles that `action` creates, except one that it returns. */
  runScoped<Result>(action: () => Result): Result {
    const [outer, created] = [this.scope, [] as Handle[]];
    this.scope = created;
    let result: Result | undefined;
    try {
      result = action();
      return result;
    } finally {
      this.scope = outer;
      for (const handle of created) {
        if (handle === result) this.track(handle);
        else this.free(handle);
      }
    }
  }

  /** Runs `action` outside any scope, so that the caller owns the handles that it creates. */
  runUnscoped<Result>(action: () => Result): Result {
    const outer = this.scope;
    this.scope = undefined;
    try {
      return action();
    } finally {
      this.scope = outer;
    }
  }

  free(handle: Handle): void {
    this.native.free(handle);
    this.wrappedArrays.delete(handle);
  }

  call(name: OperatorName, ...values: Parameters<Dispatcher>[1]): Handle {
    return this.track(this.dispatch(name, values, 1)[0]);
  }

  callWithResults(name: OperatorName, resultCount: number, ...values: Parameters<Dispatcher>[1]): Handle[] {
    return this.dispatch(name, values, resultCount).map((handle) => this.track(handle));
  }

  duplicate(tensor: Handle): Handle {
    return this.track(this.native.duplicate(tensor));
  }

  getShape(tensor: Handle): number[] {
    const { getRank, getSize } = this.native;
    return Array.from({ length: Number(getRank(tensor)) }, (_, axis) => Number(getSize(tensor, axis)));
  }

  /** An uninitialised, contiguous tensor on the device. */
  allocate(shape: Shape, dataType: DataType = "float32"): Handle {
    return this.track(this.native.allocate(...describeLayout(shape), ...this.describeType(dataType, this.device)));
  }

  /** A CPU tensor that shares the memory of `values`. */
  wrap(values: HostArray, shape: Shape): Handle {
    const type = this.describeType(getDataType(values), "cpu");
    const handle = this.native.wrap(values, ...describeLayout(shape), 0, ...type);
    this.wrappedArrays.set(handle, values);
    return this.track(handle);
  }

  /** Converts and broadcasts. A copy between host and device blocks until the current stream has finished. */
  copy(destination: Handle, source: Handle): void {
    this.native.copy(destination, source, 0);
  }

  write(destination: Handle, values: HostArray): void {
    this.runScoped(() => this.copy(destination, this.wrap(values, this.getShape(destination))));
  }

  upload(values: HostArray, shape: Shape = [values.length], dataType: DataType = getDataType(values)): Handle {
    const tensor = this.allocate(shape, dataType);
    this.write(tensor, values);
    return tensor;
  }

  download(tensor: Handle): Float32Array {
    const shape = this.getShape(tensor);
    const values = new Float32Array(elementCount(shape));
    this.runScoped(() => this.copy(this.wrap(values, shape), tensor));
    return values;
  }

  convert(tensor: Handle, dataType: DataType, isChannelsLast = false): Handle {
    const format = isChannelsLast ? this.getConstant("memory_format_channels_last") : undefined;
    const type = this.getConstant(`dtype_${dataType}`);
    return this.call("_to_copy", tensor, type, undefined, undefined, undefined, 0, format);
  }

  /** `a + scale * b`. */
  add(a: Handle, b: Handle, scale = 1): Handle {
    return this.track(this.native.subtract(a, b, -scale));
  }

  /** `margins` has a (before, after) pair for each axis, starting from the last. */
  pad(tensor: Handle, margins: number[], mode: "constant" | "replicate"): Handle {
    return this.track(this.native.pad(tensor, toInt64(margins), margins.length, mode, null));
  }

  /** `beta * addend + alpha * (a @ b)` for batches of matrices. */
  multiplyAndAdd(addend: Handle, a: Handle, b: Handle, beta: number, alpha: number, dataType: DataType): Handle {
    const result = this.allocate(this.getShape(addend), dataType);
    this.native.baddbmm(result, addend, a, b, beta, alpha);
    return result;
  }

  /** The value of one of the ABI's enumerations, such as "dtype_float32". */
  getConstant(name: string): number {
    const value = this.constants.get(name) ?? this.libraries.core.func(`aoti_torch_${name}`, "int32", [])();
    this.constants.set(name, value);
    return value;
  }

  private describeType(dataType: DataType, device: Device): number[] {
    return [
      this.getConstant(`dtype_${dataType}`),
      this.getConstant(`device_type_${device}`),
      device === "cpu" ? -1 : 0,
    ];
  }

  private track(handle: Handle): Handle {
    this.scope?.push(handle);
    return handle;
  }
}
