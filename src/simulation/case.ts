import { fbp } from "../tomography/fbp.ts";
import type { Geometry } from "../tomography/geometry.ts";
import { centred, type Mask, type Slice, toHounsfield } from "../volume/image.ts";
import { maskWhere } from "../volume/masks.ts";
import type { Random } from "../volume/random.ts";
import { WATER_PER_MM } from "./beam.ts";
import { type Acquisition, type Implant, scanWithMetal } from "./metal-scan.ts";

/** One simulated slice. The geometry describes the square around its images. */
export interface SimulatedCase {
  artifact: Slice;
  truth: Slice;
  projections: Float32Array;
  geometry: Geometry;
  mask?: Mask;
}

type Frame = Omit<Slice, "values">;

/** The middle of a square image. */
export function framed({ rows, columns, spacingMm }: Frame, values: Float32Array): Slice {
  const size = Math.sqrt(values.length);
  return { ...centred({ rows: size, columns: size, values }, rows, columns, 0), spacingMm };
}

export function reconstructIn(frame: Frame, geometry: Geometry, sinograms: Float32Array[]): Slice[] {
  return fbp(geometry, sinograms).map((image) => framed(frame, toHounsfield(image, WATER_PER_MM)));
}

/** `tissueHu` and the implants lie on the acquisition's image, and `frame` is the middle of that. */
export function metalCase(
  frame: Frame,
  tissueHu: Float32Array,
  implants: Implant[],
  acquisition: Acquisition,
  random: Random,
): Required<SimulatedCase> {
  const { withMetal, metalFree } = scanWithMetal(tissueHu, implants, acquisition, random);
  const image = { size: Math.max(frame.rows, frame.columns), spacing: frame.spacingMm };
  const geometry = { ...acquisition.geometry, image, waterAttenuation: WATER_PER_MM };
  const [artifact, truth] = reconstructIn(frame, geometry, [withMetal, metalFree]);
  const filled = new Float32Array(tissueHu.length);
  for (const { fill } of implants) for (let i = 0; i < fill.length; i++) filled[i] += fill[i];
  return {
    artifact,
    truth,
    projections: withMetal,
    geometry,
    mask: maskWhere(framed(frame, filled).values, (share) => share >= 0.5),
  };
}
