import { blur } from "../tomography/blur.ts";
import { fbp } from "../tomography/fbp.ts";
import { viewCount } from "../tomography/geometry.ts";
import { AIR_HU, clamp, MAX_RIM_SATURATION_HU, type Mask, mapValues, type Slice } from "../volume/image.ts";
import { atLeast, dilate, outsideInscribedCircle } from "../volume/masks.ts";
import type { Random } from "../volume/random.ts";
import { addScaled, scaled } from "../volume/vectors.ts";
import { Beam, WATER_PER_MM } from "./beam.ts";
import type { SimulatedCase } from "./case.ts";
import { type LabelImages, labelClippedImplant, labelUnclippedImplant, removeFaintRegions } from "./implant-label.ts";
import type { Scene } from "./scene.ts";
import { rebinSpectrum, tubeSpectrum } from "./spectrum.ts";
import { detectTransmission } from "./wide-detector.ts";
import { hasWholePixelImplants, type Scanner } from "./wide-scanner.ts";
import { generateScene } from "./wide-scene.ts";
import { computeFill, computeTransmission, getMetalHu, sampleSubSliceWeights } from "./wide-transmission.ts";

export interface WideCase extends Required<SimulatedCase> {
  /** Whether `artifact` is the FBP of `projections` by the scanner's filter, and nothing else. */
  isPlainFbp: boolean;
}

const SPECTRUM_BIN_KEV = 8;
const MAX_RINGING_HU = 100;
/** Beam hardening keeps even gold from appearing much brighter. */
const MAX_METAL_HU = 14000;

/** A case in the varied protocol that the default model trains on. Its images have the scanner's size. */
export function wideMetalCase(clean: Slice, scanner: Scanner, random: Random): WideCase {
  return scanScene(generateScene(clean, scanner, random), scanner, random);
}

export function scanScene(scene: Scene, scanner: Scanner, random: Random): WideCase {
  const { geometry, grid, kind, softness, clipHu } = scanner;
  const strength = sampleArtifactStrength(scanner, random);
  const maxMetalHu = strength === 0 ? random.logUniform(3000, MAX_METAL_HU) : MAX_METAL_HU;
  const isReal = kind !== "ideal";
  const beam = new Beam(rebinSpectrum(tubeSpectrum(scanner.kvp, scanner.filterMm), SPECTRUM_BIN_KEV, isReal));
  const weights = sampleSubSliceWeights(scene.subSliceCount, viewCount(geometry), random);
  const raysPerBin = isReal ? 2 : random.pick([1, 2]);
  const transmission = computeTransmission(scene, { geometry, beam, raysPerBin, weights, maxMetalHu });
  const { withMetal, metalFree } = detectTransmission(transmission, scanner, beam, random);

  const views = { rows: viewCount(geometry), columns: geometry.detector.bins, values: transmission.idealMetal };
  const sinograms = [addScaled(withMetal.slice(), -1, metalFree), blur(views, ...(scanner.detector?.blur ?? [0, 0]))];
  const [change, idealMetal, reconstructed] = fbp(
    geometry,
    scanner.isAdditive ? sinograms : [...sinograms, metalFree],
    scanner.nyquistGain,
  ).map((image) => blur(scene.toImage(scaled(image, 1000 / WATER_PER_MM)), softness));
  const tissue = scanner.isAdditive ? scene.tissue : scaled(reconstructed, 1, AIR_HU);

  const [fill, sharpMetal] = [0, 1].map(() => new Float32Array(tissue.length));
  for (const part of scene.parts) {
    const partFill = computeFill(scene, part, weights.mean);
    addScaled(fill, 1, partFill);
    addScaled(sharpMetal, getMetalHu(part, maxMetalHu), partFill);
  }
  // Further from the metal, its ideal image holds only aliasing.
  const nearMetal = dilate(scene.toImage(fill), atLeast(fill, 0.02), 4);
  const idealSource = strength === 0 && random.chance(0.3) ? sharpMetal : idealMetal;
  const idealExcess = mapValues(idealSource, (hu, i) => (nearMetal[i] ? Math.max(0, hu) : 0));

  const frame = { rows: grid.size, columns: grid.size, spacingMm: grid.spacingMm };
  const outside = scanner.isRound ? outsideInscribedCircle(frame) : new Uint8Array(tissue.length);
  const store = (getExcess: (index: number) => number) =>
    mapValues(tissue, (hu, i) => (outside[i] ? AIR_HU : clamp(hu + getExcess(i), clipHu[0], clipHu[1])));
  const artifact = { ...frame, values: store((i) => idealExcess[i] + strength * (change[i] - idealExcess[i])) };
  const truth = store(() => 0);
  const label = labelImplant({ artifact, truth, ideal: store((i) => idealExcess[i]), idealExcess, fill }, scanner);
  // Metal that only grazes the slice is too faint to be outlined, and a correction must keep it like any other object.
  const nearLabel = dilate(frame, label, 3);
  const getFaintExcess = (i: number) =>
    nearLabel[i] || idealExcess[i] < MAX_RINGING_HU ? 0 : clamp(artifact.values[i] - truth[i], 0, idealExcess[i]);
  return {
    artifact,
    truth: { ...frame, values: store(getFaintExcess) },
    mask: label.map((isImplant, i) => (outside[i] ? 0 : isImplant)),
    projections: withMetal,
    geometry: { ...geometry, waterAttenuation: WATER_PER_MM },
    isPlainFbp:
      strength === 1 && softness === 0 && !scanner.isAdditive && !scanner.isRound && !clipHu.some(Number.isFinite),
  };
}

/** Below 1 where a vendor has reduced the artifacts, and 0 where the bright object is contrast and casts none. */
function sampleArtifactStrength(scanner: Scanner, random: Random): number {
  if (hasWholePixelImplants(scanner)) return 1;
  return clamp(scanner.kind === "dental" ? random.uniform(-0.05, 1.8) : random.uniform(-0.35, 4.6), 0, 1);
}

function labelImplant(images: LabelImages, scanner: Scanner): Mask {
  const [, saturationHu] = scanner.clipHu;
  if (hasWholePixelImplants(scanner) && saturationHu > MAX_RIM_SATURATION_HU) return atLeast(images.fill, 0.5);
  const isClipped = Number.isFinite(saturationHu);
  return removeFaintRegions(
    images,
    isClipped ? labelClippedImplant(images, saturationHu) : labelUnclippedImplant(images),
  );
}
