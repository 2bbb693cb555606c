import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { rmsDifference } from "../src/evaluation/metrics.ts";
import * as library from "../src/index.ts";
import { paint } from "../src/simulation/shapes.ts";
import { fbp } from "../src/tomography/fbp.ts";
import { anglesDegrees, parallelScan, parseGeometry } from "../src/tomography/geometry.ts";
import { backproject, project } from "../src/tomography/projector.ts";
import { toHounsfield } from "../src/volume/image.ts";
import { dot, largestDifference, normals, shared, testWithData } from "./helpers.js";
import { rayOf } from "./rays.js";

const ELLIPSES = [
  { x: 4, y: -6, halfLength: 48, halfWidth: 36, angle: 0.4, value: 0.02 },
  { x: 22, y: 4, halfLength: 12, halfWidth: 7, angle: -1, value: 0.01 },
];
const image = { size: 128, spacing: 1.1 };

function analyticSinogram(geometry) {
  const integral = ([from, to]) =>
    ELLIPSES.reduce((sum, { x, y, halfLength, halfWidth, angle, value }) => {
      const [p, q] = [from, to].map(([px, py]) => [
        ((px - x) * Math.cos(angle) + (py - y) * Math.sin(angle)) / halfLength,
        ((py - y) * Math.cos(angle) - (px - x) * Math.sin(angle)) / halfWidth,
      ]);
      const d = [q[0] - p[0], q[1] - p[1]];
      const discriminant = Math.max(0, dot(p, d) ** 2 - dot(d, d) * (dot(p, p) - 1));
      return sum + ((value * 2 * Math.sqrt(discriminant)) / dot(d, d)) * Math.hypot(to[0] - from[0], to[1] - from[1]);
    }, 0);
  const bins = [...Array(geometry.detector.bins).keys()];
  // A bin has width. A single ray would alias the ellipses' edges.
  const overBin = (angle, bin) =>
    [-3, -1, 1, 3].reduce((sum, eighths) => sum + integral(rayOf(geometry, angle, bin + eighths / 8)) / 4, 0);
  return Float32Array.from(anglesDegrees(geometry).flatMap((angle) => bins.map((bin) => overBin(angle, bin))));
}

function phantom(grow = 0) {
  const values = new Float32Array(image.size ** 2);
  let value = 0;
  for (const { halfLength, halfWidth, ...ellipse } of ELLIPSES) {
    value += ellipse.value;
    const shape = { ...ellipse, halfLength: halfLength + grow, halfWidth: halfWidth + grow };
    paint({ size: image.size, spacingMm: image.spacing }, values, shape, value);
  }
  return values;
}

const fan = (shape, detector, angles) => ({
  beam: "fan",
  sourceToCenter: 200,
  sourceToDetector: 350,
  detector: { shape, bins: 260, spacing: 1.4, ...detector },
  angles,
  image,
});
const parallel = (detector, angles) => ({
  beam: "parallel",
  detector: { bins: 230, spacing: 0.8, ...detector },
  angles,
  image,
});
const uneven = Array.from({ length: 301 }, (_, i) => (180 * i) / 301 + 8 * Math.sin((2 * Math.PI * i) / 301));
const GEOMETRIES = {
  parallel: parallel({}, { start: 0, step: 0.5, count: 360 }),
  "parallel, reversed and off centre, both ends of a full turn": parallel(
    { reversed: true, center: 108.3 },
    { start: 10, step: 1, count: 361 },
  ),
  "parallel, uneven angles": parallel({}, uneven),
  "flat fan": fan("flat", {}, { start: 0, step: 0.75, count: 480 }),
  "flat fan, reversed, odd count": fan("flat", { reversed: true }, { start: 33, step: 360 / 479, count: 479 }),
  "arc fan": fan("arc", {}, { start: 0, step: 0.75, count: 480 }),
  "arc fan, descending and off centre": fan("arc", { center: 131.25 }, { start: 270, step: -0.8, count: 450 }),
};

describe.each(Object.entries(GEOMETRIES))("%s", (_, geometry) => {
  test("projection matches the chords of ellipses", () => {
    const exact = analyticSinogram(geometry);
    const [sinogram] = project(geometry, [phantom()]);
    expect(rmsDifference(sinogram, exact) / Math.sqrt(dot(exact, exact) / exact.length)).toBeLessThan(0.01);
  });

  test("FBP of those chords gives the ellipses within 4 HU RMS, inside and away from their edges", () => {
    const [result] = fbp(geometry, [analyticSinogram(geometry)]);
    const [shrunk, grown] = [phantom(-3), phantom(3)];
    const flat = (values) => toHounsfield(values, 0.02).filter((_, i) => shrunk[i] === grown[i] && shrunk[i] > 0);
    expect(rmsDifference(flat(result), flat(phantom()))).toBeLessThan(4);
  });
});

const anyGeometry = fc
  .record({
    shape: fc.constantFrom(undefined, "flat", "arc"),
    size: fc.integer({ min: 1, max: 40 }),
    bins: fc.integer({ min: 2, max: 50 }),
    count: fc.constantFrom(3, 8, 12, 14, 25, 36),
    turn: fc.constantFrom(360, -360),
    start: fc.constantFrom(0, 45, 90, 17.3),
    reversed: fc.boolean(),
    slices: fc.integer({ min: 1, max: 19 }),
  })
  .map(({ shape, size, bins, count, turn, start, reversed, slices }) => {
    const angles = { start, step: turn / count, count };
    const geometry = shape ? fan(shape, { bins, reversed }, angles) : parallel({ bins, reversed }, angles);
    return {
      geometry: { ...geometry, image: { size, spacing: 0.9 } },
      slices,
      pixels: size * size,
      rays: count * bins,
    };
  });

test("back-projection is the adjoint of projection", () => {
  fc.assert(
    fc.property(anyGeometry, ({ geometry, slices, pixels, rays }) => {
      const images = Array.from({ length: slices }, (_, i) => normals(pixels, i));
      const sinograms = images.map((_, i) => normals(rays, 50 + i));
      const [forward, backward] = [project(geometry, images), backproject(geometry, sinograms)];
      for (const i of images.keys()) {
        const scale = Math.sqrt(dot(forward[i], forward[i]) * rays) + 1;
        expect(Math.abs(dot(forward[i], sinograms[i]) - dot(images[i], backward[i])) / scale).toBeLessThan(1e-5);
      }
    }),
    { numRuns: 80 },
  );
});

test("a slice's result does not depend on the rest of its stack", () => {
  fc.assert(
    fc.property(anyGeometry, ({ geometry, slices, pixels, rays }) => {
      for (const [operator, count] of [
        [project, pixels],
        [fbp, rays],
      ]) {
        const stack = Array.from({ length: slices }, (_, i) => normals(count, i));
        expect(largestDifference(operator(geometry, stack).at(-1), operator(geometry, stack.slice(-1))[0])).toBe(0);
      }
    }),
  );
});

test("worker threads give the same results, report progress and stop when asked", async () => {
  const geometry = parallelScan(24, 1, 30);
  const images = Array.from({ length: 37 }, (_, i) => normals(24 * 24, i));
  const seen = [];
  const sinograms = await library.project(geometry, images, { onProgress: (progress) => seen.push(progress) });
  expect(sinograms).toEqual(project(geometry, images));
  expect(seen.at(-1).done).toBe(seen.at(-1).total);
  expect(await library.backproject(geometry, sinograms)).toEqual(backproject(geometry, sinograms));
  expect(await library.fbp(geometry, sinograms)).toEqual(fbp(geometry, sinograms));
  await expect(library.fbp(geometry, sinograms, { signal: AbortSignal.abort() })).rejects.toMatchObject({
    name: "AbortError",
  });
  await expect(library.fbp(geometry, images)).rejects.toThrow(library.InputError);
});

test("geometries that cannot be right are refused, naming the cause", () => {
  const good = GEOMETRIES["arc fan"];
  expect(() => parseGeometry({ ...good, sourceToCentre: 1 })).toThrow(/sourceToCentre/);
  expect(() => parseGeometry({ ...good, sourceToCenter: 20 })).toThrow(/corners/);
  expect(() => parseGeometry({ ...good, image: { size: 1e5, spacing: 1 } })).toThrow(/image.size/);
  const short = { ...good, angles: { start: 0, step: 1, count: 91 } };
  expect(() => fbp(short, [new Float32Array(91 * 260)])).toThrow(/cover 90.0°.*needs 180°/);
});

testWithData("FBP of GE's simulated scan is within 40 HU RMS of GE's reconstruction", async () => {
  const geometry = parseGeometry(JSON.parse(readFileSync(shared("ct/projections/catsim.json"), "utf8")));
  const file = readFileSync(shared("ct/projections/catsim.npy"));
  const sinogram = new Float32Array(new Uint8Array(file.subarray(10 + file.readUInt16LE(8))).buffer);
  const volume = await library.readScan(shared("ct/projections/catsim-reference.nii.gz"));
  const [result] = await library.fbp(geometry, [sinogram]);
  expect(rmsDifference(toHounsfield(result, geometry.waterAttenuation), volume.slices[0])).toBeLessThan(40);
});
