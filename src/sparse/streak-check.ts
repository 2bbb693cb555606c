// Streak amplitude cannot tell sparse views from a noisy full scan. Periodicity can: evenly spaced views modulate the
// image's high frequencies with the angle, and neither noise nor anatomy does.

import { blur } from "../tomography/blur.ts";
import { fanScan, parallelScan } from "../tomography/geometry.ts";
import { centred, type Image, type Mask, mapValues, withValues } from "../volume/image.ts";
import { addScaled, dot, product, quantile } from "../volume/vectors.ts";
import { ANGLE_SAMPLE_COUNT, computeAngularHarmonics, computeLogEnergies, NEIGHBOURS } from "./view-count.ts";

const MIN_PARALLEL_SIZE_PIXELS = 48;
const MAX_PARALLEL_SIZE_PIXELS = 384;
/** A larger region resolves a full scan's 500 or so directions, which `ANGLE_SAMPLE_COUNT` would alias to fewer. */
const MAX_UNALIASED_SIZE_PIXELS = 160;
/** A region resolves under pi / 2 views per pixel of its width. Higher harmonics come from the pixel grid. */
const MAX_VIEWS_PER_PIXEL = 1.5;
const PARALLEL_BIN_PIXELS = 0.7;
const EMPHASIS_PASS_COUNT = 3;
const EMPHASIS_SIGMA_PIXELS = 0.7;

const MIN_FAN_SIZE_PIXELS = 96;
const MAX_FAN_SIZE_PIXELS = 192;
/** Fan beams are probed at source distances of `MAX_SOURCE_DISTANCE / k` region widths, for k from 1 to this count. */
const SOURCE_DISTANCE_COUNT = 12;
const MAX_SOURCE_DISTANCE = 16;

const HIGH_PASS_SIGMA_PIXELS = 1.5;
const LOCAL_RMS_SIGMA_PIXELS = 3;
/** Detail below this RMS is quantization or numerical error. */
const MIN_DETAIL_HU = 2;
const MIN_DETAIL_POWER = 0.2;

/** Anatomy and the pixel grid have strong harmonics below this count. Fewer views are detected by their overtones. */
const MIN_HARMONIC_COUNT = 28;
const MIN_BACKGROUND_STRENGTH = 0.001;
const MIN_PROMINENCE = 8;

const MIN_OFF_AXIS_SIZE_PIXELS = 128;
const SEGMENT_COUNT = 4;
/** How far a harmonic's count may drift between segments, to each side. */
const MAX_COUNT_DRIFT = 12;
const MIN_SEGMENT_PROMINENCE = 7;

/** Whether the image was reconstructed from 285 views or fewer. Undefined if it is too small or uniform to tell. */
export function hasSparseViewStreaks(image: Image, padding: Mask): boolean | undefined {
  const size = Math.min(image.rows, image.columns, MAX_PARALLEL_SIZE_PIXELS);
  if (size < MIN_PARALLEL_SIZE_PIXELS) return undefined;
  const detail = computeNormalizedDetail(image, padding);
  const region = centred(detail, size, size, 0);
  if (!hasDetail(region)) return undefined;
  const fanSize = Math.min(size, MAX_FAN_SIZE_PIXELS);
  return hasParallelBeamStreaks(region) || hasFanBeamStreaks(centred(detail, fanSize, fanSize, 0));
}

/** A small region resolves 240 views only at its highest frequencies, so those are emphasized and finely sampled. */
function hasParallelBeamStreaks(region: Image): boolean {
  const size = region.rows;
  const values = region.values.slice();
  for (let pass = 0; pass < EMPHASIS_PASS_COUNT; pass++) {
    addScaled(values, -1, blur(withValues(region, values), EMPHASIS_SIGMA_PIXELS));
  }
  const angleCount = (size > MAX_UNALIASED_SIZE_PIXELS ? 2 : 1) * ANGLE_SAMPLE_COUNT;
  const probeGeometry = parallelScan(size, 1, angleCount, PARALLEL_BIN_PIXELS);
  const logEnergies = computeLogEnergies(withValues(region, values), probeGeometry);
  return computeMaxProminence(logEnergies, MAX_VIEWS_PER_PIXEL * size) > MIN_PROMINENCE;
}

function hasFanBeamStreaks(region: Image): boolean {
  const size = region.rows;
  if (size < MIN_FAN_SIZE_PIXELS || !hasDetail(region)) return false;
  const profiles: Float64Array[] = [];
  for (let k = 1; k <= SOURCE_DISTANCE_COUNT; k++) {
    const profile = computeLogEnergies(region, fanScan(size, 1, ANGLE_SAMPLE_COUNT, (MAX_SOURCE_DISTANCE * size) / k));
    if (computeMaxProminence(profile) > MIN_PROMINENCE) return true;
    profiles.push(profile);
  }
  return size >= MIN_OFF_AXIS_SIZE_PIXELS && computeMaxSegmentProminence(profiles) > MIN_SEGMENT_PROMINENCE;
}

function hasDetail({ values }: Image): boolean {
  return dot(values, values) > MIN_DETAIL_POWER * values.length;
}

/** The high-pass image divided by its local RMS, so that edges weigh no more than streaks. It is 0 near padding. */
function computeNormalizedDetail(image: Image, padding: Mask): Image {
  const [smooth, paddingWeight] = [image.values, new Float32Array(padding)].map((values) =>
    blur(withValues(image, values), HIGH_PASS_SIGMA_PIXELS),
  );
  const highPass = mapValues(image.values, (hu, i) => (paddingWeight[i] > 0 ? 0 : hu - smooth[i]));
  const power = blur(withValues(image, product(highPass, highPass)), LOCAL_RMS_SIGMA_PIXELS);
  return withValues(
    image,
    mapValues(highPass, (hu, i) => hu / Math.sqrt(power[i] + MIN_DETAIL_HU ** 2)),
  );
}

/** The largest ratio of a harmonic to its background, which is the greater of the medians on its two sides. */
function computeMaxProminence(logEnergies: Float64Array, maxCount = Infinity): number {
  const harmonics = computeAngularHarmonics(logEnergies);
  const strengths = harmonics.map(({ strength }) => strength);
  const prominences = harmonics.slice(0, -NEIGHBOURS).map(({ count, strength }, i) => {
    if (count < MIN_HARMONIC_COUNT || count > maxCount) return 0;
    const sides = [strengths.slice(i - NEIGHBOURS, i), strengths.slice(i + 1, i + 1 + NEIGHBOURS)];
    return strength / Math.max(MIN_BACKGROUND_STRENGTH, ...sides.map((side) => quantile(side, 0.5)));
  });
  return Math.max(...prominences);
}

/**
 * Seen from off the rotation axis, a fan beam's views are not evenly spaced, and their harmonic drifts over the turn.
 * Returns the largest geometric mean of a harmonic's prominence over the segments of one source distance's profile.
 * The background is the lower quartile over all profiles, most of which are out of focus.
 */
function computeMaxSegmentProminence(profiles: Float64Array[]): number {
  const spectra = profiles.map((profile) => splitIntoSegments(profile).map(computeAngularHarmonics));
  const [[harmonics]] = spectra;
  const allSpectra = spectra.flat();
  const sliceAround = (values: number[], index: number, radius: number) =>
    values.slice(Math.max(0, index - radius), index + radius + 1);
  const quartiles = harmonics.map((_, i) =>
    quantile(
      allSpectra.map((spectrum) => spectrum[i].strength),
      0.25,
    ),
  );
  const backgrounds = quartiles.map((_, i) => {
    const neighbors = sliceAround(quartiles, i, NEIGHBOURS);
    return neighbors.reduce((a, b) => a + b) / neighbors.length;
  });
  const prominences = spectra.flatMap((segments) => {
    const ratios = segments.map((spectrum) =>
      spectrum.map(({ count, strength }, i) => (count < MIN_HARMONIC_COUNT ? 0 : strength / backgrounds[i])),
    );
    return harmonics.map((_, i) =>
      ratios.reduce((total, ratio) => total * Math.max(...sliceAround(ratio, i, MAX_COUNT_DRIFT)), 1),
    );
  });
  return Math.max(...prominences) ** (1 / SEGMENT_COUNT);
}

/** Overlapping half turns, each with its mean removed, under a Hann window, and zero-padded to a full turn. */
function splitIntoSegments(profile: Float64Array): Float64Array[] {
  const segmentLength = profile.length / 2;
  return Array.from({ length: SEGMENT_COUNT }, (_, segment) => {
    const start = (segment * profile.length) / SEGMENT_COUNT;
    const samples = Array.from({ length: segmentLength }, (_, i) => profile[(start + i) % profile.length]);
    const mean = samples.reduce((a, b) => a + b) / segmentLength;
    return profile.map((_, i) =>
      i < segmentLength ? (samples[i] - mean) * Math.sin((Math.PI * i) / segmentLength) ** 2 : 0,
    );
  });
}
