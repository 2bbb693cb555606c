import fc from "fast-check";
import { expect, test } from "vitest";
import { average } from "../src/evaluation/metrics.ts";
import { resampleAnatomy } from "../src/simulation/anatomy.ts";
import { Beam } from "../src/simulation/beam.ts";
import { createDisc, Scene } from "../src/simulation/scene.ts";
import { paint } from "../src/simulation/shapes.ts";
import { rebinSpectrum, tubeSpectrum } from "../src/simulation/spectrum.ts";
import { scanScene, wideMetalCase } from "../src/simulation/wide-protocol.ts";
import { drawScanner } from "../src/simulation/wide-scanner.ts";
import { computeTransmission } from "../src/simulation/wide-transmission.ts";
import { blur } from "../src/tomography/blur.ts";
import { binRays, fanScan, parseGeometry, viewCount } from "../src/tomography/geometry.ts";
import { projectOutline } from "../src/tomography/outline-projector.ts";
import { atLeast, indicesOf } from "../src/volume/masks.ts";
import { Random } from "../src/volume/random.ts";
import { body, largestDifference, normals } from "./helpers.js";

const GRID = { size: 96, spacingMm: 1 };
const ORIGIN = { x: 0, y: 0 };

/** A steel rod in the middle of a water disc. */
function createRodScene(radiusMm, hasWholePixelImplants) {
  const tissue = new Float32Array(GRID.size ** 2).fill(-1000);
  paint(GRID, tissue, createDisc(ORIGIN, 40), 0);
  // With this seed the rod is solid and the same in all sub-slices.
  const random = Object.assign(new Random(0), { chance: (probability) => probability > 0.2 });
  const scene = new Scene(GRID, tissue, random, hasWholePixelImplants);
  scene.addMetal("steel", createDisc(ORIGIN, radiusMm));
  return scene;
}

function createScanner(changes) {
  const scanners = Array.from({ length: 20 }, (_, seed) => drawScanner(body(1), new Random(seed)));
  const clinical = scanners.find(({ kind }) => kind === "clinical");
  const geometry = fanScan(GRID.size, GRID.spacingMm, 240, 500);
  return { ...clinical, grid: GRID, geometry, softness: 0.7, isRound: false, isAdditive: false, ...changes };
}

test("the outline projector gives a rectangle's analytic chord lengths", () => {
  const corner = fc.integer({ min: 0, max: 20 });
  const side = fc.integer({ min: 1, max: 12 });
  fc.assert(
    fc.property(corner, corner, side, side, fc.constantFrom("arc", "flat"), (top, left, height, width, shape) => {
      const geometry = { ...fanScan(32, 2, 1, 150, 1, shape), angles: [7, 100, 233] };
      const indices = new Set(
        Array.from({ length: height * width }, (_, i) => (top + Math.floor(i / width)) * 32 + left + (i % width)),
      );
      const lengths = projectOutline(geometry, { size: 32, spacingMm: 2, indices }, 1);
      const expected = geometry.angles.flatMap((degrees) =>
        binRays(geometry).map(({ fanAngle }) => {
          const angle = (degrees * Math.PI) / 180;
          // The ray's parameters at the rectangle's two sides, along each axis.
          const [xs, ys] = [
            [Math.cos, left, width],
            [Math.sin, top, height],
          ].map(([component, start, count]) =>
            [start, start + count].map(
              (edge) => (2 * (edge - 16) - 150 * component(angle)) / -component(angle - fanAngle),
            ),
          );
          return Math.max(0, Math.min(Math.max(...xs), Math.max(...ys)) - Math.max(Math.min(...xs), Math.min(...ys)));
        }),
      );
      expect(largestDifference(lengths, expected)).toBeLessThan(1e-3);
    }),
    { seed: 1, numRuns: 40 },
  );
});

test("the central ray through a rod is attenuated as the full spectrum predicts, within 2%", () => {
  const geometry = fanScan(GRID.size, GRID.spacingMm, 8, 500);
  const beam = new Beam(rebinSpectrum(tubeSpectrum(120), 8, false));
  const weights = { mean: [1], byView: Array(8).fill([1]), logMixing: 0 };
  const scan = { geometry, beam, raysPerBin: 2, weights, maxMetalHu: 14000 };
  const { withMetal } = computeTransmission(createRodScene(5, true), scan);
  const reference = new Beam(tubeSpectrum(120));
  const steel = reference.attenuation("steel").map((perMm) => 10 * perMm);
  const measured = -Math.log(withMetal[(geometry.detector.bins - 1) / 2]);
  expect(Math.abs(measured / reference.lineIntegral(70, 0, steel) - 1)).toBeLessThan(0.02);
});

test("the label is the true extent on unclipped data, and the saturated area with its rim on clipped data", () => {
  const scanRod = (clipHu) => scanScene(createRodScene(4, false), createScanner({ clipHu }), new Random(3));
  const unclipped = scanRod([-Infinity, Infinity]);
  expect(Math.abs(indicesOf(unclipped.mask).length / (Math.PI * 16) - 1)).toBeLessThan(0.1);
  const { artifact, mask } = scanRod([-1024, 3071]);
  const saturated = indicesOf(atLeast(artifact.values, 3071));
  expect(saturated.length).toBeGreaterThan(1.2 * Math.PI * 16);
  expect(saturated.filter((i) => mask[i]).length / saturated.length).toBeGreaterThan(0.95);
  expect(indicesOf(mask).length).toBeLessThan(Math.PI * 7 ** 2);
});

test("an additive case's truth is the slice itself", () => {
  const scene = createRodScene(4, false);
  const { truth } = scanScene(scene, createScanner({ isAdditive: true, clipHu: [-1024, 3071] }), new Random(3));
  expect(largestDifference(truth.values, scene.tissue)).toBe(0);
});

test("resampling keeps a body's area at its scale", () => {
  const clean = body(2, 128, 2);
  const grid = { size: 256, spacingMm: 1.3 };
  const getAreaMm2 = (values, spacingMm) => indicesOf(atLeast(values, -485)).length * spacingMm ** 2;
  for (const scale of [0.5, 1]) {
    const tissue = resampleAnatomy(clean, grid, { center: { row: 64, column: 64 }, scale }, new Random(4));
    expect(getAreaMm2(tissue, grid.spacingMm) / getAreaMm2(clean.values, 2)).toBeCloseTo(scale ** 2, 1);
  }
});

test("a blur with a vertical sigma of 0 treats each row alone", () => {
  const values = normals(3 * 40, 1);
  const rows = [0, 1, 2].flatMap((row) => [
    ...blur({ rows: 1, columns: 40, values: values.slice(40 * row, 40 * row + 40) }, 2),
  ]);
  expect(largestDifference(blur({ rows: 3, columns: 40, values }, 2, 0), rows)).toBeLessThan(1e-6);
});

test("wide scanners stay within the stated ranges, and reach their ends", () => {
  const slices = [body(1, 32, 0.4), body(1, 32, 30), body(1, 256, 1)];
  const scanners = Array.from({ length: 2000 }, (_, seed) => drawScanner(slices[seed % 3], new Random(seed)));
  const getRange = (measure) => [Math.min, Math.max].map((end) => end(...scanners.map(measure)));
  for (const { geometry } of scanners) parseGeometry(geometry);
  expect(getRange(({ kvp }) => kvp)).toEqual([80, 140]);
  expect(getRange(({ geometry }) => viewCount(geometry))).toEqual([320, 1200]);
  expect(getRange(({ geometry }) => geometry.image.size)).toEqual([256, 512]);
  const [finestMm, coarsestMm] = getRange(({ geometry }) => geometry.image.spacing);
  expect(finestMm).toBeCloseTo(0.15, 1);
  expect(coarsestMm).toBe(1.4);
  expect(new Set(scanners.map(({ kind }) => kind))).toEqual(new Set(["clinical", "dental", "catsim", "ideal"]));
});

test("a wide case is finite, holds metal that shows, and repeats with its seed", () => {
  const createCase = (seed) => {
    const [clean, random] = [body(seed, 128, 1.4), new Random(seed)];
    return wideMetalCase(clean, drawScanner(clean, random), random);
  };
  for (const seed of [0, 1, 2, 3, 4, 5, 6, 7]) {
    const { artifact, truth, mask, projections } = createCase(seed);
    for (const values of [artifact.values, truth.values, projections]) expect(values.every(Number.isFinite)).toBe(true);
    expect(average(indicesOf(mask).map((i) => artifact.values[i] - truth.values[i]))).toBeGreaterThan(500);
  }
  expect(largestDifference(createCase(3).artifact.values, createCase(3).artifact.values)).toBe(0);
});
