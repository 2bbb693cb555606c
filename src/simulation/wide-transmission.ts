import type { FanGeometry } from "../tomography/geometry.ts";
import { projectOutline } from "../tomography/outline-projector.ts";
import { project } from "../tomography/projector.ts";
import { clamp } from "../volume/image.ts";
import type { Random } from "../volume/random.ts";
import { type Beam, REFERENCE_KEV, WATER_PER_MM } from "./beam.ts";
import { attenuationPerMm } from "./materials.ts";
import { waterAndBone } from "./metal-scan.ts";
import type { MetalPart, Scene } from "./scene.ts";

/** All are [view, bin]. */
export interface Transmission {
  /** The fraction of the beam that passes, without the implants and with them. */
  metalFree: Float32Array;
  withMetal: Float32Array;
  /** The implants' line integrals if they did not harden the beam, with their HU capped. */
  idealMetal: Float32Array;
}

/** The fraction of the slice's thickness that each sub-slice has, on average and in each view. */
export interface SubSliceWeights {
  mean: number[];
  byView: number[][];
  /** How far the sub-slices are mixed after the logarithm, as helical interpolation does, instead of before it. */
  logMixing: number;
}

const TABLE_STEP_MM = 0.004;
const TABLE_LENGTH = 32768;

/** In a helical scan, each view takes its own mix of the sub-slices. */
export function sampleSubSliceWeights(subSliceCount: number, viewCount: number, random: Random): SubSliceWeights {
  const normalize = (weights: number[]) => weights.map((weight) => weight / weights.reduce((a, b) => a + b));
  const mean = normalize(Array.from({ length: subSliceCount }, () => Math.exp(0.7 * random.normal())));
  const cycleCount = random.chance(0.6) ? 1 : Math.round(random.logUniform(1, 24));
  const [phase, amplitude] = [random.uniform(0, 2 * Math.PI), Math.max(0, random.uniform(-0.4, 0.9))];
  const byView = Array.from({ length: viewCount }, (_, view) => {
    const tilt = amplitude * Math.sin(phase + (2 * Math.PI * cycleCount * view) / viewCount);
    return normalize(mean.map((weight, i) => weight * (1 + tilt * (i - (subSliceCount - 1) / 2))));
  });
  return { mean, byView, logMixing: Math.max(0, random.uniform(-0.4, 0.9)) };
}

export function getMetalHu({ material, density }: MetalPart, maxHu: number): number {
  return Math.min(maxHu, 1000 * ((density * attenuationPerMm(material, REFERENCE_KEV)) / WATER_PER_MM - 1));
}

/** Polychromatic transmission. The rays of a bin and the sub-slices are averaged as intensities: partial volume. */
export function computeTransmission(
  scene: Scene,
  scan: { geometry: FanGeometry; beam: Beam; raysPerBin: number; weights: SubSliceWeights; maxMetalHu: number },
): Transmission {
  const { geometry, beam, raysPerBin, weights } = scan;
  const { parts, subSliceCount } = scene;
  const { water, bone } = waterAndBone(scene.tissue);
  const [waterMm, boneMm] = project(geometry, [water, bone]);
  const metalFree = new Float32Array(waterMm.length);
  for (let bin = 0; bin < metalFree.length; bin++) {
    metalFree[bin] = Math.exp(-beam.tissueIntegral(waterMm[bin], boneMm[bin]));
  }

  const idealMetal = new Float32Array(metalFree.length);
  const pathsMm = parts.map((part) =>
    part.subSlices.map((indices, subSlice) => {
      const lengths = projectOutline(geometry, { ...scene.metalGrid, indices }, raysPerBin);
      const perMm = (weights.mean[subSlice] * getMetalHu(part, scan.maxMetalHu) * WATER_PER_MM) / 1000 / raysPerBin;
      for (let ray = 0; ray < lengths.length; ray++) {
        if (lengths[ray] > 0) idealMetal[Math.floor(ray / raysPerBin)] += perMm * lengths[ray];
      }
      return lengths;
    }),
  );

  const tables = parts.map((part) => tabulateTransmission(scene, part, beam));
  const [behindTissue, behindMetal] = [beam.attenuation("water"), beam.attenuation("water")];
  const energyCount = behindTissue.length;
  const transmitRay = (subSlice: number, ray: number) => {
    let spectrum = behindTissue;
    for (let part = 0; part < tables.length; part++) {
      const lengthMm = pathsMm[part][subSlice][ray];
      if (lengthMm === 0) continue;
      const table = tables[part];
      const start = energyCount * Math.min(TABLE_LENGTH - 1, Math.round(lengthMm / TABLE_STEP_MM));
      for (let i = 0; i < energyCount; i++) behindMetal[i] = spectrum[i] * table[start + i];
      spectrum = behindMetal;
    }
    let sum = 1e-30;
    for (let i = 0; i < energyCount; i++) sum += spectrum[i];
    return sum;
  };
  const withMetal = metalFree.slice();
  for (let bin = 0; bin < withMetal.length; bin++) {
    if (idealMetal[bin] === 0) continue;
    beam.transmitSpectrum(Math.max(0, waterMm[bin]), Math.max(0, boneMm[bin]), behindTissue);
    const viewWeights = weights.byView[Math.floor(bin / geometry.detector.bins)];
    let intensity = 0;
    let logIntensity = 0;
    for (let subSlice = 0; subSlice < subSliceCount; subSlice++) {
      let sum = 0;
      for (let ray = bin * raysPerBin; ray < (bin + 1) * raysPerBin; ray++) sum += transmitRay(subSlice, ray);
      intensity += (viewWeights[subSlice] * sum) / raysPerBin;
      logIntensity += viewWeights[subSlice] * Math.log(sum / raysPerBin);
    }
    withMetal[bin] = intensity * Math.exp(weights.logMixing * (logIntensity - Math.log(intensity)));
  }
  return { metalFree, withMetal, idealMetal };
}

/** The fraction of each pixel of the scene's grid that a part fills. */
export function computeFill({ grid, metalGrid }: Scene, { subSlices }: MetalPart, weights: number[]): Float32Array {
  const factor = metalGrid.size / grid.size;
  const fill = new Float32Array(grid.size ** 2);
  for (const [subSlice, indices] of subSlices.entries()) {
    for (const index of indices) {
      const row = Math.floor(index / metalGrid.size / factor);
      fill[row * grid.size + Math.floor((index % metalGrid.size) / factor)] += weights[subSlice] / factor ** 2;
    }
  }
  return fill;
}

/** [length, energy]: the transmission of a part, relative to that of the tissue which it displaces. */
function tabulateTransmission(scene: Scene, part: MetalPart, beam: Beam): Float64Array {
  const fill = computeFill(scene, part, Array(scene.subSliceCount).fill(1));
  let [area, displaced] = [1e-9, 0];
  for (let i = 0; i < fill.length; i++) {
    if (fill[i] === 0) continue;
    area += fill[i];
    displaced += fill[i] * clamp(1 + scene.tissue[i] / 1000, 0, 2);
  }
  const water = beam.attenuation("water");
  const factors = beam
    .attenuation(part.material)
    .map((perMm, i) => Math.exp(-TABLE_STEP_MM * (part.density * perMm - (displaced / area) * water[i])));
  const table = new Float64Array(TABLE_LENGTH * factors.length).fill(1, 0, factors.length);
  for (let i = factors.length; i < table.length; i++) {
    const value = table[i - factors.length] * factors[i % factors.length];
    // Denormal numbers are slow.
    table[i] = value > 1e-30 ? value : 0;
  }
  return table;
}
