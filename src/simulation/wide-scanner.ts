import { centerBin, type FanGeometry, fanScan } from "../tomography/geometry.ts";
import { clamp, FLOOR_HU, type Slice } from "../volume/image.ts";
import type { Random } from "../volume/random.ts";
import { measureBody } from "./anatomy.ts";
import type { Grid } from "./shapes.ts";

/** What happens between the transmitted beam and the logarithm. Blurs are Gaussian sigmas, in bins and views. */
export interface DetectorModel {
  blur: [bins: number, views: number];
  /** Off-focal radiation: this fraction of the beam is spread widely. */
  offFocal: { fraction: number; sigmaBins: number };
  /** The fraction of the scatter that the scanner's correction leaves. */
  residualScatter: number;
  /** Its standard deviation, in photons. */
  electronicNoise: number;
  /** Counts below about `thresholdCount` are smoothed. */
  lowSignalFilter?: { thresholdCount: number; blur: [bins: number, views: number] };
  /** Counts approach this value smoothly instead of reaching zero. */
  countFloor: number;
}

/** A scanner and its settings. All slices of one scan share it. */
export interface Scanner {
  /**
   * `ideal` is like most public benchmarks: a perfect detector, and implants that fill whole pixels. `catsim` is like
   * AAPM CT-MAR: such implants, and a realistic detector. `dental` is the middle plane of a cone beam.
   */
  kind: "clinical" | "dental" | "catsim" | "ideal";
  grid: Grid;
  geometry: FanGeometry;
  kvp: number;
  filterMm: number;
  /** Photons behind the thickest tissue, and the scatter as a fraction of those. */
  counts: number;
  scatterFraction: number;
  detector?: DetectorModel;
  /** Of the reconstruction filter; see `Filter`. */
  nyquistGain: number;
  /** A soft kernel smooths the image further, by a Gaussian of this many pixels. */
  softness: number;
  /** Whether only the inscribed circle is reconstructed. */
  isRound: boolean;
  /** The simulated artifact is added to the slice itself, which keeps a real scanner's noise and sharpness. */
  isAdditive: boolean;
  clipHu: [low: number, high: number];
}

interface Gantry extends Grid {
  views: number;
  sourceMm: number;
  binMm: number;
  shape: "arc" | "flat";
}

/** ADN, SynDeepLesion (twice, as the most used) and Polyner. */
const IDEAL_GANTRIES: Gantry[] = [
  { size: 256, spacingMm: 0.6, views: 320, sourceMm: 645, binMm: 1.13, shape: "arc" },
  ...Array(2).fill({ size: 416, spacingMm: 0.37, views: 640, sourceMm: 397, binMm: 0.35, shape: "flat" }),
  { size: 256, spacingMm: 1, views: 360, sourceMm: 362, binMm: 0.63, shape: "arc" },
];
const AAPM_GANTRY = { views: 1000, sourceMm: 550, binMm: 0.58, shape: "arc" } as const;
const UNCLIPPED: Scanner["clipHu"] = [-Infinity, Infinity];

export const hasWholePixelImplants = ({ kind }: Scanner) => kind === "ideal" || kind === "catsim";

export function drawScanner(clean: Slice, random: Random): Scanner {
  const body = measureBody(clean);
  const draw = random.uniform();
  if (draw < 0.12) return sampleIdealScanner(sampleGantry(clean, body.extentMm, true, random), random);
  if (draw < (body.isHead ? 0.36 : 0.2)) return sampleDentalScanner(random);
  const scanner = random.chance(0.32)
    ? sampleCatsimScanner(body, random)
    : sampleClinicalScanner(sampleGantry(clean, body.extentMm, false, random), random);
  // Only an additive case can show part of a body.
  const isTruncated = scanner.grid.size * scanner.grid.spacingMm < 0.75 * body.extentMm;
  return { ...scanner, isAdditive: scanner.isAdditive || isTruncated };
}

function createGeometry({ size, spacingMm, views, sourceMm, binMm, shape }: Gantry, offsetBins = 0) {
  const centered = fanScan(size, spacingMm, views, sourceMm, binMm / spacingMm, shape);
  const detector = { ...centered.detector, center: centerBin(centered) + offsetBins };
  return { grid: { size, spacingMm }, geometry: { ...centered, detector } };
}

/** Small matrices are frequent, as a case's cost grows with the cube of their size. */
function sampleMatrixSize(fieldMm: number, spacingMm: number, random: Random): number {
  return clamp(32 * Math.ceil(fieldMm / spacingMm / 32), 256, random.pick([256, 288, 320, 320, 352, 384, 448, 512]));
}

function sampleGantry(clean: Slice, extentMm: number, isIdeal: boolean, random: Random): Gantry {
  const isNative = random.chance(0.5);
  const spacingMm = clamp(clean.spacingMm * (isNative ? 1 : random.logUniform(0.55, 1.6)), 0.3, 1.4);
  const size = sampleMatrixSize(extentMm * random.uniform(0.7, 1.2), spacingMm, random);
  // Real scanners take enough views for their sharpness. Simulated ones often do not.
  const viewsPerPixel = isIdeal ? random.uniform(1.2, 2.1) : random.uniform(1.7, 2.8);
  const views = 8 * Math.round(clamp(size * viewsPerPixel, isIdeal ? 320 : 560, 1200) / 8);
  const sourceMm = Math.max(random.uniform(500, 650), 1.1 * size * spacingMm);
  const binMm = clamp(random.uniform(0.5, 0.9), 0.75 * spacingMm, 1.7 * spacingMm);
  return { size, spacingMm, views, sourceMm, binMm, shape: isIdeal && random.chance(0.4) ? "flat" : "arc" };
}

function sampleDetector(random: Random): DetectorModel {
  const lowSignalFilter: DetectorModel["lowSignalFilter"] = {
    thresholdCount: random.logUniform(10, 400),
    blur: [random.uniform(0.7, 2.5), random.uniform(0.3, 2)],
  };
  return {
    blur: [random.uniform(0.25, 0.75), random.uniform(0.1, 0.5)],
    offFocal: { fraction: random.logUniform(2e-4, 0.02), sigmaBins: random.logUniform(2, 10) },
    residualScatter: Math.min(1, random.uniform(-0.1, 1.5)),
    electronicNoise: random.uniform(1, 8),
    lowSignalFilter: random.chance(0.7) ? lowSignalFilter : undefined,
    countFloor: random.logUniform(1, 25),
  };
}

function sampleIdealScanner(gantry: Gantry, random: Random): Scanner {
  return {
    kind: "ideal",
    ...createGeometry(random.chance(0.45) ? random.pick(IDEAL_GANTRIES) : gantry),
    kvp: 120,
    filterMm: random.uniform(0, 2),
    counts: random.logUniform(5e3, 1e6),
    scatterFraction: random.logUniform(1e-5, 3e-3),
    nyquistGain: random.pick([1, 1, 0.6]),
    softness: 0,
    isRound: false,
    isAdditive: false,
    clipHu: [random.pick([-Infinity, -Infinity, -1000]), random.pick([Infinity, Infinity, 4095, 4095, 3071])],
  };
}

function sampleCatsimScanner({ isHead, extentMm }: ReturnType<typeof measureBody>, random: Random): Scanner {
  const spacingMm = random.chance(isHead ? 0.8 : 0.1) ? 0.43 : 0.78;
  const detector = sampleDetector(random);
  return {
    kind: "catsim",
    ...createGeometry({ ...AAPM_GANTRY, size: sampleMatrixSize(extentMm, spacingMm, random), spacingMm }, 0.25),
    kvp: 120,
    filterMm: random.uniform(1, 9),
    counts: random.logUniform(800, 1e5),
    scatterFraction: random.logUniform(3e-4, 0.08),
    detector: {
      ...detector,
      offFocal: { ...detector.offFocal, fraction: random.logUniform(1e-5, 2e-3) },
      lowSignalFilter: random.chance(0.3) ? detector.lowSignalFilter : undefined,
      countFloor: random.logUniform(0.3, 6),
    },
    nyquistGain: random.uniform(0, 1.3),
    softness: random.chance(0.4) ? random.uniform(0.3, 0.8) : 0,
    isRound: random.chance(0.15),
    isAdditive: random.chance(0.4),
    clipHu: UNCLIPPED,
  };
}

function sampleClinicalScanner(gantry: Gantry, random: Random): Scanner {
  const clipRanges: Scanner["clipHu"][] = [
    ...Array(6).fill([FLOOR_HU, 3071]),
    ...Array(2).fill([-1000, 2976]),
    [-1000, random.pick([3071, 3071, 3095, 4095])],
    [-1000, Math.round(random.uniform(1900, 2900))],
    [FLOOR_HU, Infinity],
    UNCLIPPED,
  ];
  return {
    kind: "clinical",
    ...createGeometry(gantry, random.pick([0.25, 0.25, 0])),
    kvp: random.pick([80, 100, 110, 120, 120, 120, 130, 140]),
    filterMm: random.uniform(0, 10),
    counts: random.logUniform(600, 8e4),
    scatterFraction: random.logUniform(3e-4, 0.08),
    detector: sampleDetector(random),
    nyquistGain: random.uniform(0, 1.5),
    softness: random.chance(0.6) ? random.uniform(0.3, 1) : 0,
    isRound: random.chance(0.35),
    isAdditive: random.chance(0.4),
    clipHu: random.pick(clipRanges),
  };
}

function sampleDentalScanner(random: Random): Scanner {
  const spacingMm = Math.max(random.logUniform(0.15, 0.5), random.logUniform(0.15, 0.3));
  const gantry: Gantry = {
    size: sampleMatrixSize(random.uniform(70, 120), spacingMm, random),
    spacingMm,
    views: 8 * Math.round(random.uniform(50, 90)),
    sourceMm: random.uniform(350, 600),
    binMm: spacingMm * random.uniform(0.9, 1.7),
    shape: "flat",
  };
  return {
    ...sampleClinicalScanner(gantry, random),
    kind: "dental",
    kvp: random.pick([80, 90, 100]),
    counts: random.logUniform(2000, 8e4),
    scatterFraction: random.logUniform(0.02, 0.5),
    detector: { ...sampleDetector(random), residualScatter: Math.min(1, random.uniform(0.3, 1.7)) },
    softness: random.uniform(0.4, 1.3),
    isRound: random.chance(0.7),
    isAdditive: true,
    clipHu: [random.pick([-1000, -1000, FLOOR_HU]), random.pick([Infinity, Infinity, Infinity, 3071, 3095, 7000])],
  };
}
