import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { average, rmsDifference, scoreSlice } from "../src/evaluation/metrics.ts";
import { Beam, WATER_PER_MM } from "../src/simulation/beam.ts";
import { metalCase } from "../src/simulation/case.ts";
import { attenuationPerMm } from "../src/simulation/materials.ts";
import { paperAcquisition, paperMetalCase, paperSparseCases } from "../src/simulation/paper-protocol.ts";
import { paint } from "../src/simulation/shapes.ts";
import { tubeSpectrum } from "../src/simulation/spectrum.ts";
import { fbp } from "../src/tomography/fbp.ts";
import { toHounsfield } from "../src/volume/image.ts";
import { components, indicesOf } from "../src/volume/masks.ts";
import { Random } from "../src/volume/random.ts";
import { body, largestDifference, shared, testWithData } from "./helpers.js";

const table = (name) =>
  readFileSync(shared(name), "utf8")
    .trim()
    .split(/\r?\n/)
    .slice(1)
    .map((line) => line.split(","));

testWithData("attenuation equals NIST's table", () => {
  const names = {
    water: "water",
    cortical_bone: "bone",
    Ti: "titanium",
    Fe: "iron",
    Au: "gold",
    Hg: "mercury",
    Zr: "zirconium",
    Ta: "tantalum",
    Pt: "platinum",
  };
  const rows = table("physics/attenuation.csv").filter(([name, , kev, edge]) => names[name] && kev >= 15 && !edge);
  expect(rows.length).toBeGreaterThan(50);
  for (const [name, density, kev, , perGram] of rows) {
    expect(attenuationPerMm(names[name], Number(kev)) / ((density * perGram) / 10)).toBeCloseTo(1, 6);
  }
});

testWithData("the tube's spectra harden in water and titanium as XCIST's do, within 3%", () => {
  const rows = table("physics/spectra.csv").filter(([, kev]) => kev >= 15);
  for (const kvp of new Set(rows.map(([kvp]) => kvp))) {
    const photons = rows.filter((row) => row[0] === kvp);
    const sum = photons.reduce((total, row) => total + Number(row[2]), 0);
    const reference = new Beam(photons.map(([, kev, count]) => ({ energyKev: Number(kev), share: count / sum })));
    const ours = new Beam(tubeSpectrum(Number(kvp)));
    for (const [waterMm, titaniumMm] of [
      [50, 0],
      [300, 0],
      [200, 10],
    ]) {
      const [a, b] = [ours, reference].map((beam) =>
        beam.lineIntegral(
          waterMm,
          0,
          beam.attenuation("titanium").map((mu) => mu * titaniumMm),
        ),
      );
      expect(Math.abs(a / b - 1), `${kvp} kVp`).toBeLessThan(0.03);
    }
  }
});

test("the tissue table follows the sum over the spectrum, and water correction straightens water", () => {
  const beam = new Beam(tubeSpectrum(120));
  fc.assert(
    fc.property(fc.integer({ min: 0, max: 500 }), fc.integer({ min: 0, max: 120 }), (waterMm, boneMm) => {
      expect(Math.abs(beam.tissueIntegral(waterMm, boneMm) - beam.lineIntegral(waterMm, boneMm))).toBeLessThan(1e-3);
      expect(Math.abs(beam.waterCorrected(beam.lineIntegral(waterMm, 0)) - waterMm * WATER_PER_MM)).toBeLessThan(0.02);
    }),
  );
});

test.each([0.5, 8, 49, 50, 3000])("Poisson counts at a mean of %d have that mean and variance", (mean) => {
  const random = new Random(1);
  const counts = Array.from({ length: 40000 }, () => random.poisson(mean));
  expect(Math.abs(average(counts) - mean)).toBeLessThan(4 * Math.sqrt(mean / counts.length));
  expect(average(counts.map((count) => (count - mean) ** 2)) / mean).toBeCloseTo(1, 1);
});

test("water comes back as water, and two implants darken the line between them", () => {
  const grid = { size: 96, spacingMm: 2 };
  const [values, fill] = [new Float32Array(96 * 96).fill(-1000), new Float32Array(96 * 96)];
  paint(grid, values, { x: 0, y: 0, halfLength: 85, halfWidth: 85 }, 0);
  for (const x of [-40, 40]) paint(grid, fill, { x, y: 0, halfLength: 6, halfWidth: 6 }, 1, 1);
  const frame = { rows: 96, columns: 96, spacingMm: 2 };
  const { artifact, truth } = metalCase(
    frame,
    values,
    [{ material: "titanium", fill }],
    paperAcquisition(grid),
    new Random(0),
  );
  const middle = 48 * 96 + 48;
  for (const at of [middle, middle + 35]) expect(Math.abs(truth.values[at])).toBeLessThan(15);
  expect(artifact.values[middle]).toBeLessThan(-80);
  expect(artifact.values[middle + 20]).toBeGreaterThan(5000);
});

test("a paper case has one or two implants in the body, and depends on its seed alone", () => {
  fc.assert(
    fc.property(fc.nat(), (seed) => {
      const clean = body(1);
      const [first, again, other] = [seed, seed, seed + 1].map((key) => paperMetalCase(clean, new Random(key)));
      expect(largestDifference(first.artifact.values, again.artifact.values)).toBe(0);
      expect(largestDifference(first.artifact.values, other.artifact.values)).toBeGreaterThan(100);
      expect([1, 2]).toContain(components(clean, first.mask).length);
      expect(indicesOf(first.mask).every((i) => clean.values[i] > -200)).toBe(true);
    }),
    { numRuns: 6 },
  );
});

test("the paper protocol has not changed", () => {
  const { artifact, truth, mask } = paperMetalCase(body(1), new Random(0, 0));
  const [sparse] = paperSparseCases(body(1), [30]);
  const figures = [
    indicesOf(mask).length,
    scoreSlice("metal", artifact, truth, mask).rmseHu,
    rmsDifference(sparse.artifact.values, sparse.truth.values),
  ];
  expect(figures.map((figure) => figure.toFixed(1))).toMatchInlineSnapshot(`
    [
      "40.0",
      "200.7",
      "31.0",
    ]
  `);
});

test("sparse views are subsets of the 720, and streak more as they get fewer", () => {
  const cases = paperSparseCases(body(2), [720, 60, 50, 30]);
  const [dense, sixty, fifty] = cases;
  const { bins } = dense.geometry.detector;
  expect(sixty.projections.slice(bins, 2 * bins)).toEqual(dense.projections.slice(12 * bins, 13 * bins));
  expect(fifty.geometry.angles.slice(0, 3)).toEqual([0, 3.5, 7.25]);
  const errors = cases.map(({ artifact, truth }) => rmsDifference(artifact.values, truth.values));
  expect(errors[0]).toBe(0);
  expect(errors).toEqual(errors.toSorted((a, b) => a - b));
  expect(
    largestDifference(toHounsfield(fbp(fifty.geometry, [fifty.projections])[0], WATER_PER_MM), fifty.artifact.values),
  ).toBe(0);
});
