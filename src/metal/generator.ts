import { z } from "zod";
import { clip } from "../nn/elementwise.ts";
import type { Network, Normalisation } from "../nn/model-file.ts";
import type { Tensor } from "../nn/tensor.ts";
import { FLOOR_HU, type Slice, withValues } from "../volume/image.ts";
import { replaced } from "../volume/masks.ts";
import type { Metal } from "./segmentation.ts";

/** The methods that are one network from image to image. */
export const GENERATOR_METHODS = ["beta-cyclegan", "cyclegan", "adn"] as const;
export type GeneratorMethod = (typeof GENERATOR_METHODS)[number];

export const fillMetalSchema = z.object({
  /** Water takes the metal's place before the generator, so that a critic cannot win by spotting the metal. */
  fillMetal: z.boolean(),
});

const CEILING_HU = 3072;

export function toGeneratorUnits(hu: Tensor, { centerHu, unitHu }: Normalisation): Tensor {
  return clip(hu, FLOOR_HU, CEILING_HU)
    .minus(centerHu)
    .times(1 / unitHu);
}

/** A generator, from HU to HU. */
export function inHounsfield(hu: Tensor, units: Normalisation, generator: (image: Tensor) => Tensor): Tensor {
  return generator(toGeneratorUnits(hu, units)).times(units.unitHu).plus(units.centerHu);
}

export function generatorInput(slice: Slice, metal: Metal | undefined, fillMetal: boolean): Slice {
  return metal && fillMetal ? withValues(slice, replaced(slice.values, metal.bloom, 0)) : slice;
}

export function runGenerator(network: Network, slice: Slice, metal: Metal): Promise<Float32Array> {
  return network.run(generatorInput(slice, metal, fillMetalSchema.parse(network.facts.network).fillMetal));
}
