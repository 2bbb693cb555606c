import type { Network } from "../nn/model-file.ts";
import type { Slice } from "../volume/image.ts";
import { keepingPadding, type PaddingRange } from "../volume/padding.ts";
import { cascadeFromImage, type ScanHint, type SparseResult } from "./from-image.ts";

export const SPARSE_METHODS = ["cascade", "r2net", "dd-net", "tight-frame-unet"] as const;
export type SparseMethod = (typeof SPARSE_METHODS)[number];

/** Runs the network's method on one image. The padding comes back as it was. */
export async function correctSparse(
  network: Network,
  padded: Slice,
  { padding: declared, ...hint }: ScanHint & { padding?: PaddingRange } = {},
): Promise<SparseResult> {
  let views: number | undefined;
  const values = await keepingPadding(padded, declared, async (slice, padding) => {
    if (network.facts.method !== "cascade") return network.run(slice);
    const result = await cascadeFromImage(network, slice, padding, hint);
    views = result.views;
    return result.values;
  });
  return { values, views };
}
