import type { FanGeometry } from "../tomography/geometry.ts";
import { project } from "../tomography/projector.ts";
import { traceOf } from "../tomography/trace.ts";
import { clamp } from "../volume/image.ts";
import { indicesOf, maskWhere } from "../volume/masks.ts";
import type { Random } from "../volume/random.ts";
import { type Beam, REFERENCE_KEV } from "./beam.ts";
import { attenuationPerMm, type Material } from "./materials.ts";

/** Everything of one material in a slice: the share of each pixel that it fills. */
export interface Implant {
  material: Material;
  fill: Float32Array;
}

export interface Acquisition {
  geometry: FanGeometry;
  beam: Beam;
  /** Photons that leave the tube along each ray. */
  photons: number;
  /** Scattered photons that reach each bin. */
  scatter: number;
}

const ALL_WATER_BELOW_HU = 100;
const ALL_BONE_ABOVE_HU = 1500;

/**
 * Water-corrected line integrals of a slice with implants and Poisson noise, and of the same slice without implants.
 * This is the simulation of Zhang and Yu's CNN-MAR, which the β-CycleGAN paper uses.
 */
export function scanWithMetal(tissueHu: Float32Array, implants: Implant[], acquisition: Acquisition, random: Random) {
  const { geometry, beam } = acquisition;
  const tissue = waterAndBone(tissueHu);
  const [waterMm, boneMm] = project(geometry, [tissue.water, tissue.bone]);
  const trace = traceOf(
    geometry,
    maskWhere(tissueHu, (_, i) => implants.some(({ fill }) => fill[i] > 0)),
    1.05,
  );
  const metalMm = project(
    geometry,
    implants.map(({ fill }) => fill),
    new Float32Array(trace),
  );
  const metals = implants.map((implant) => displacing(implant, tissue, beam));
  return detect({ waterMm, boneMm, metalMm, metals }, acquisition, random);
}

/** How far each ray runs through each material, and each metal's attenuation at each energy. */
interface Paths {
  waterMm: Float32Array;
  boneMm: Float32Array;
  metalMm: Float32Array[];
  metals: Float64Array[];
}

export function detect(paths: Paths, acquisition: Acquisition, random: Random) {
  const { beam, photons, scatter } = acquisition;
  const [past, through] = transmissions(paths, acquisition);
  const detected = (count: number) => beam.waterCorrected(-Math.log(Math.max(1, count) / photons));
  const withMetal = new Float32Array(past.length);
  const metalFree = new Float32Array(past.length);
  for (let ray = 0; ray < past.length; ray++) {
    withMetal[ray] = detected(random.poisson(photons * through[ray] + scatter));
    metalFree[ray] = detected(photons * past[ray] + scatter);
  }
  return { withMetal, metalFree };
}

/** An implant's attenuation, less that of the tissue whose place it takes. */
export function displacing(
  { material, fill }: Implant,
  { water, bone }: ReturnType<typeof waterAndBone>,
  beam: Beam,
): Float64Array {
  const [ofWater, ofBone] = [beam.attenuation("water"), beam.attenuation("bone")];
  const [waterShare, boneShare] = [meanUnder(fill, water), meanUnder(fill, bone)];
  return beam.attenuation(material).map((own, i) => own - waterShare * ofWater[i] - boneShare * ofBone[i]);
}

/** The share of photons that gets through along each ray, without the implants and with them. */
function transmissions({ waterMm, boneMm, metalMm, metals }: Paths, { beam }: Acquisition) {
  const past = new Float32Array(waterMm.length);
  for (let ray = 0; ray < past.length; ray++) past[ray] = Math.exp(-beam.tissueIntegral(waterMm[ray], boneMm[ray]));

  const through = past.slice();
  const integrals = beam.attenuation("water");
  const shareThrough = (ray: number) => {
    integrals.fill(0);
    for (let k = 0; k < metals.length; k++) {
      const [mm, perMm] = [metalMm[k][ray], metals[k]];
      if (mm > 0) for (let i = 0; i < integrals.length; i++) integrals[i] += mm * perMm[i];
    }
    return Math.exp(-beam.lineIntegral(waterMm[ray], boneMm[ray], integrals));
  };
  const trace = new Uint8Array(past.length);
  for (const mm of metalMm) for (let ray = 0; ray < mm.length; ray++) if (mm[ray] > 0) trace[ray] = 1;
  for (const ray of indicesOf(trace)) through[ray] = shareThrough(ray);
  return [past, through];
}

/** Millimetres of water and of bone in each millimetre, which together give its HU at the reference energy. */
export function waterAndBone(hu: Float32Array) {
  const bonePerWater = attenuationPerMm("water", REFERENCE_KEV) / attenuationPerMm("bone", REFERENCE_KEV);
  const water = new Float32Array(hu.length);
  const bone = new Float32Array(hu.length);
  for (let i = 0; i < hu.length; i++) {
    const density = Math.max(0, 1 + hu[i] / 1000);
    const boneShare = clamp((hu[i] - ALL_WATER_BELOW_HU) / (ALL_BONE_ABOVE_HU - ALL_WATER_BELOW_HU), 0, 1);
    water[i] = density * (1 - boneShare);
    bone[i] = density * boneShare * bonePerWater;
  }
  return { water, bone };
}

function meanUnder(fill: Float32Array, values: Float32Array): number {
  let [sum, area] = [0, 0];
  for (let i = 0; i < fill.length; i++) {
    sum += fill[i] * values[i];
    area += fill[i];
  }
  return area > 0 ? sum / area : 0;
}
