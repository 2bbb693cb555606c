import { kernelBytes } from "./kernels.generated.ts";

type Kernel = (...addressesAndNumbers: number[]) => void;

interface Kernels {
  moveLanes: Kernel;
  projectRays: Kernel;
  backprojectRays: Kernel;
  backprojectPixels: Kernel;
  projectCone: Kernel;
  backprojectCone: Kernel;
  transformKernel: Kernel;
  filterViews: Kernel;
  weighNeighbours: Kernel;
  rescaleWords: Kernel;
  firstFreeByte(): number;
  memory: WebAssembly.Memory;
}

const PAGE = 65536;
const CACHE_LINE = 64;

let instance: Kernels | undefined;

/** The kernels of this thread and their memory. A new workspace takes over the memory of the one before. */
export class Workspace {
  readonly kernels: Kernels;
  private end: number;

  constructor() {
    instance ??= new WebAssembly.Instance(new WebAssembly.Module(kernelBytes)).exports as unknown as Kernels;
    this.kernels = instance;
    this.end = instance.firstFreeByte();
  }

  /** The address of `count` zeroed floats. */
  allocate(count: number): number {
    const address = this.reserve(4 * count);
    this.floats(address, count).fill(0);
    return address;
  }

  put({ buffer, byteOffset, byteLength }: ArrayBufferView): number {
    const address = this.reserve(byteLength);
    new Uint8Array(this.kernels.memory.buffer).set(new Uint8Array(buffer, byteOffset, byteLength), address);
    return address;
  }

  /** What `work` allocates is free again afterwards. */
  briefly(work: () => void): void {
    const { end } = this;
    work();
    this.end = end;
  }

  /** Good until the next allocation, which may move the memory. */
  floats(address: number, count: number): Float32Array {
    return new Float32Array(this.kernels.memory.buffer, address, count);
  }

  private reserve(bytes: number): number {
    const { memory } = this.kernels;
    const address = Math.ceil(this.end / CACHE_LINE) * CACHE_LINE;
    this.end = address + bytes;
    const missing = this.end - memory.buffer.byteLength;
    if (missing > 0) memory.grow(Math.ceil(missing / PAGE));
    return address;
  }
}
