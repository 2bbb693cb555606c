import { type ConeGeometry, fanScan } from "../tomography/geometry.ts";
import { AIR_HU, type Slice, squared, toAttenuation } from "../volume/image.ts";
import { maskWhere } from "../volume/masks.ts";
import type { Random } from "../volume/random.ts";
import { WATER_PER_MM } from "./beam.ts";
import { framed } from "./case.ts";
import { detect, displacing, waterAndBone } from "./metal-scan.ts";
import { paperAcquisition, placeImplants } from "./paper-protocol.ts";

// The `paper` protocol on a cone beam. The volume is one case, and its implants are rods that run through it.

type Project = (slices: Float32Array[]) => Promise<Float32Array[]>;

/** A flat panel that sees the whole volume from every side. */
export function coneScan(clean: Slice[], sliceSpacingMm: number, views: number): ConeGeometry {
  const [{ spacingMm }] = clean;
  const { size } = squared(clean[0]);
  const sourceMm = Math.max(500, 1.5 * size * spacingMm);
  const fan = fanScan(size, spacingMm, views, sourceMm, 1, "flat");
  const nearestMm = sourceMm - size * spacingMm * Math.SQRT1_2;
  const rows = Math.ceil((clean.length * sourceMm) / nearestMm) + 2;
  return {
    ...fan,
    beam: "cone",
    detector: { ...fan.detector, rows, rowSpacing: (sliceSpacingMm * fan.sourceToDetector) / sourceMm },
    image: { ...fan.image, slices: clean.length, sliceSpacing: sliceSpacingMm },
    waterAttenuation: WATER_PER_MM,
  };
}

const onSquare = (slice: Slice) => squared(slice).embed(slice.values, AIR_HU);

export function noiseFreeViews(clean: Slice[], project: Project): Promise<Float32Array[]> {
  return project(clean.map((slice) => toAttenuation(onSquare(slice), WATER_PER_MM).map((value) => Math.max(0, value))));
}

export async function viewsWithMetal(clean: Slice[], project: Project, random: Random) {
  const tissues = clean.map(onSquare);
  const grid = { size: squared(clean[0]).size, spacingMm: clean[0].spacingMm };
  const middle = tissues.length >> 1;
  const implants = placeImplants(grid, tissues[middle], random);
  const materials = tissues.map(waterAndBone);
  const acquisition = paperAcquisition(grid);
  const metals = implants.map((implant) => displacing(implant, materials[middle], acquisition.beam));

  const [waterMm, boneMm] = [
    await project(materials.map(({ water }) => water)),
    await project(materials.map(({ bone }) => bone)),
  ];
  const metalMm: Float32Array[][] = [];
  for (const { fill } of implants) metalMm.push(await project(tissues.map(() => fill)));
  const views = waterMm.map((_, v) =>
    detect(
      { waterMm: waterMm[v], boneMm: boneMm[v], metalMm: metalMm.map((all) => all[v]), metals },
      acquisition,
      random,
    ),
  );
  const filled = new Float32Array(maskWhere(tissues[middle], (_, i) => implants.some(({ fill }) => fill[i] > 0)));
  return {
    withMetal: views.map(({ withMetal }) => withMetal),
    metalFree: views.map(({ metalFree }) => metalFree),
    mask: framed(clean[0], filled).values,
  };
}
