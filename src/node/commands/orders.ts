import { randomUUID } from "node:crypto";
import type { Model } from "../../nn/model-file.ts";
import { chooseDevice, type DeviceOptions } from "../devices.ts";
import type { LoadedCorrector } from "../models.ts";
import { coresFor } from "../pool.ts";
import type { MetalOrder, NetworkOrder } from "../workers/slices.ts";

type Hardware = DeviceOptions & { sharesCores?: boolean };

/** So that the workers keep a network open from one scan to the next. */
const ids = new WeakMap<Uint8Array, string>();

/** Single-threaded workers are quickest. Only with fewer slices than cores does each get more threads. */
export async function networkOrder({ facts, bytes }: Model, slices: number, hardware: Hardware): Promise<NetworkOrder> {
  const threads = hardware.sharesCores ? 1 : Math.max(1, Math.floor(coresFor(hardware) / slices));
  const device = await chooseDevice(slices, hardware);
  if (!ids.has(bytes)) ids.set(bytes, randomUUID());
  return { id: `${ids.get(bytes)} ${device} ${threads}`, model: { facts, bytes }, device, threads };
}

export async function metalOrder(corrector: LoadedCorrector, slices: number, hardware: Hardware): Promise<MetalOrder> {
  return "network" in corrector
    ? { ...corrector, network: await networkOrder(corrector.network, slices, hardware) }
    : corrector;
}
