import { z } from "zod";
import { InputError } from "../volume/errors.ts";
import { MAX_SIDE, MAX_SLICES } from "../volume/limits.ts";

const MAX_BINS = 16384;
const MAX_VIEWS = 20000;
// Past these, a unit must be wrong: an image this many times its detector, or water with this line integral.
const MAX_OVERHANG = 6;
const OPAQUE = 24;

const length = z.number().positive();
const detector = {
  bins: z.int().min(2).max(MAX_BINS),
  spacing: length,
  center: z.number().optional(),
  reversed: z.boolean().optional(),
  rowSpacing: length.optional(),
};
const common = {
  angles: z.union([
    z.array(z.number()).min(1).max(MAX_VIEWS),
    z.strictObject({ start: z.number(), step: z.number(), count: z.int().min(1).max(MAX_VIEWS) }),
  ]),
  waterAttenuation: length.optional(),
};
const image = { size: z.int().min(1).max(MAX_SIDE), spacing: length };
const source = { sourceToCenter: length, sourceToDetector: length };
const shape = z.enum(["flat", "arc"]);
const schema = z.discriminatedUnion("beam", [
  z.strictObject({
    beam: z.literal("parallel"),
    detector: z.strictObject(detector),
    image: z.strictObject(image),
    ...common,
  }),
  z.strictObject({
    beam: z.literal("fan"),
    ...source,
    detector: z.strictObject({ shape, ...detector }),
    image: z.strictObject(image),
    ...common,
  }),
  z.strictObject({
    beam: z.literal("cone"),
    ...source,
    detector: z.strictObject({
      shape: shape.optional(),
      ...detector,
      rows: z.int().min(1).max(MAX_SIDE),
      rowCenter: z.number().optional(),
    }),
    image: z.strictObject({ ...image, slices: z.int().min(1).max(MAX_SLICES), sliceSpacing: length }),
    ...common,
  }),
]);

/**
 * A scan, in millimetres and degrees. Pixel (row, column) lies at x = (column - (size - 1) / 2) * spacing, and y
 * likewise from the row. At angle b the source lies towards (cos b, sin b), and bin k at (k - center) * spacing along
 * (-sin b, cos b), or the other way if `reversed`. A cone's detector rows run the way slices do.
 */
export type Geometry = z.infer<typeof schema>;
export type FanGeometry = Extract<Geometry, { beam: "fan" }>;
export type ConeGeometry = Extract<Geometry, { beam: "cone" }>;

export function parseGeometry(json: unknown): Geometry {
  const { data: geometry, error } = schema.safeParse(json);
  if (error) {
    const causes = error.issues.map(({ path, message }) => `${path.join(".") || "geometry"}: ${message}`);
    throw new InputError(causes.join("; "));
  }
  if (geometry.beam !== "parallel") checkSource(geometry);
  const fieldMm = geometry.image.size * geometry.image.spacing;
  const seenMm = geometry.detector.bins * Math.abs(pitchAtAxisMm(geometry));
  if (seenMm < fieldMm / MAX_OVERHANG) {
    throw new InputError(
      `the detector sees ${seenMm.toPrecision(3)} mm of an image of ${fieldMm.toPrecision(3)}; all lengths must be in millimetres`,
    );
  }
  if ((geometry.waterAttenuation ?? 0) * Math.min(fieldMm, seenMm) > OPAQUE) {
    throw new InputError("waterAttenuation would let no X-ray through this field; it is per millimetre, about 0.02");
  }
  const center = centerBin(geometry);
  if (center < 0 || center > geometry.detector.bins - 1) {
    throw new InputError(
      `detector.center is the bin of the axis, from 0 to ${geometry.detector.bins - 1}, not ${center}`,
    );
  }
  return geometry;
}

function checkSource(geometry: FanGeometry | ConeGeometry): void {
  if (geometry.sourceToDetector < geometry.sourceToCenter) {
    throw new InputError("sourceToDetector is less than sourceToCenter; both are measured from the source");
  }
  const cornerMm = geometry.image.size * geometry.image.spacing * Math.SQRT1_2;
  if (geometry.sourceToCenter <= cornerMm) {
    throw new InputError(`sourceToCenter must be more than ${cornerMm.toFixed(1)} mm, where the image's corners lie`);
  }
  if (isArc(geometry) && binRays(geometry).some(({ fanAngle }) => Math.abs(fanAngle) > Math.PI / 4)) {
    throw new InputError("an arc detector may reach 45° to each side; its spacing is arc length in millimetres");
  }
}

export function radians(degrees: number): number {
  return (degrees * Math.PI) / 180;
}

export function degrees(radians: number): number {
  return (radians * 180) / Math.PI;
}

/** (cos, sin) of each angle, as the kernels read them. */
export function directionsOf(angles: number[]): Float64Array {
  return Float64Array.from(angles.map(radians).flatMap((angle) => [Math.cos(angle), Math.sin(angle)]));
}

export function isArc(geometry: Geometry): boolean {
  return geometry.beam !== "parallel" && geometry.detector.shape === "arc";
}

/** From the source to the axis; 0 for a parallel beam. */
export function sourceMm(geometry: Geometry): number {
  return geometry.beam === "parallel" ? 0 : geometry.sourceToCenter;
}

export function rowSpacingMm({ detector }: Geometry): number {
  return detector.rowSpacing ?? detector.spacing;
}

export function anglesDegrees({ angles }: Geometry): number[] {
  return Array.isArray(angles)
    ? angles
    : Array.from({ length: angles.count }, (_, i) => angles.start + i * angles.step);
}

export function viewCount({ angles }: Geometry): number {
  return Array.isArray(angles) ? angles.length : angles.count;
}

export function centerBin({ detector }: Geometry): number {
  return detector.center ?? (detector.bins - 1) / 2;
}

/** The width of a bin as seen at the axis; negative if the detector is reversed. */
export function pitchAtAxisMm(geometry: Geometry): number {
  const shrink = geometry.beam === "parallel" ? 1 : geometry.sourceToCenter / geometry.sourceToDetector;
  return geometry.detector.spacing * shrink * (geometry.detector.reversed ? -1 : 1);
}

/** For each bin, its ray's angle to the central ray in radians, and its signed distance from the axis. */
export function binRays(geometry: Geometry): { fanAngle: number; offsetMm: number }[] {
  const [center, pitchMm] = [centerBin(geometry), pitchAtAxisMm(geometry)];
  return Array.from({ length: geometry.detector.bins }, (_, bin) => {
    const lateralMm = (bin - center) * pitchMm;
    if (geometry.beam === "parallel") return { fanAngle: 0, offsetMm: lateralMm };
    const ratio = lateralMm / geometry.sourceToCenter;
    const fanAngle = isArc(geometry) ? ratio : Math.atan(ratio);
    return { fanAngle, offsetMm: geometry.sourceToCenter * Math.sin(fanAngle) };
  });
}

/** Half a turn of parallel views that reach past the image's corners. `binPixels` is a bin's width. */
export function parallelScan(size: number, spacingMm: number, views: number, binPixels = 1): Geometry {
  return {
    beam: "parallel",
    detector: { bins: 2 * Math.ceil((size * Math.SQRT1_2) / binPixels) + 3, spacing: binPixels * spacingMm },
    angles: { start: 0, step: 180 / views, count: views },
    image: { size, spacing: spacingMm },
  };
}

/** A full turn on a detector that reaches past the image's corners. `binPixels` is a bin's width at the axis. */
export function fanScan(
  size: number,
  spacingMm: number,
  views: number,
  sourceToCenter: number,
  binPixels = 1,
  shape: "arc" | "flat" = "arc",
): FanGeometry {
  const halfFan = Math.asin((size * spacingMm * Math.SQRT1_2) / sourceToCenter);
  const reachMm = sourceToCenter * (shape === "arc" ? halfFan : Math.tan(halfFan));
  const pitchMm = binPixels * spacingMm;
  return {
    beam: "fan",
    sourceToCenter,
    sourceToDetector: 2 * sourceToCenter,
    detector: { shape, bins: 2 * Math.ceil(reachMm / pitchMm) + 3, spacing: 2 * pitchMm },
    angles: { start: 0, step: 360 / views, count: views },
    image: { size, spacing: spacingMm },
  };
}
