import type { Session } from "../../nn/runtime.ts";
import { elementCount, inOrder, type Tensor } from "../../nn/tensor.ts";
import type { Libtorch } from "./binding.ts";
import { DeviceProgram, type DeviceTensors } from "./program.ts";

/** A model's graph for images of any size, in float32. */
export class DeviceModel {
  /** By the names of the idle inputs. */
  private readonly programs = new Map<string, DeviceProgram>();

  constructor(
    private readonly torch: Libtorch,
    private readonly outputs: Record<string, Tensor>,
  ) {}

  /** An input of one pixel is idle: the outputs that depend on it are omitted. The caller owns `weights`. */
  createRunner(weights: DeviceTensors): Session["run"] {
    const { torch } = this;
    return async (feeds) => {
      const idleNames = Object.keys(feeds).filter((name) => elementCount(feeds[name].shape.slice(2)) === 1);
      const program = this.getProgram(idleNames);
      return torch.runScoped(() => {
        const inputs = { ...weights };
        for (const [name, { values, shape }] of Object.entries(feeds)) {
          if (!idleNames.includes(name)) inputs[name] = torch.upload(values, shape);
        }
        const results = Object.entries(program.run(inputs));
        return Object.fromEntries(results.map(([name, tensor]) => [name, torch.download(tensor)]));
      });
    };
  }

  private getProgram(idleNames: string[]): DeviceProgram {
    const isActive = (output: Tensor) =>
      !inOrder([output]).some(({ source }) => "input" in source && idleNames.includes(source.input));
    const key = idleNames.join();
    const program =
      this.programs.get(key) ??
      new DeviceProgram(this.torch, Object.fromEntries(Object.entries(this.outputs).filter(([, y]) => isActive(y))));
    this.programs.set(key, program);
    return program;
  }
}
