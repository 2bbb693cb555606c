import { describe, expect, test } from "vitest";
import { average, rmsDifference } from "../src/evaluation/metrics.ts";
import { fbp, project } from "../src/index.ts";
import { missingData } from "../src/tomography/coverage.ts";
import { FILTER_NAMES } from "../src/tomography/filter.ts";
import { anglesDegrees } from "../src/tomography/geometry.ts";
import { Random } from "../src/volume/random.ts";
import { normals } from "./helpers.js";
import { viewsOfBalls } from "./rays.js";

const WATER = 0.02;
const ball = { x: 9, y: -6, z: 1, radius: 30, attenuation: WATER };
const evenly = (range, count, start = 20) => ({ start, step: range / count, count });
const jittered = (range, count) =>
  Array.from(
    { length: count },
    (_, i) => (range * (i + new Random(i).uniform(-0.45, 0.45))) / count + 9 * Math.sin((2 * Math.PI * i) / count),
  );

function scan(beam, angles, detector = {}, image = { size: 48, spacing: 2 }) {
  if (beam === "parallel") return { beam, angles, image, detector: { bins: 130, spacing: 0.8, ...detector } };
  const fan = {
    angles,
    image,
    sourceToCenter: 300,
    sourceToDetector: 450,
    detector: { shape: beam.endsWith("arc") ? "arc" : "flat", bins: 130, spacing: 1.2, ...detector },
  };
  if (!beam.startsWith("cone")) return { ...fan, beam: "fan" };
  return {
    ...fan,
    beam: "cone",
    detector: { rows: 10, rowSpacing: 2, rowCenter: 4.2, ...fan.detector },
    image: { ...image, slices: 5, sliceSpacing: 1.5 },
  };
}

function reconstructed(geometry, balls, options) {
  const views = viewsOfBalls(geometry, anglesDegrees(geometry), balls);
  return fbp(
    geometry,
    geometry.beam === "cone" ? views : [Float32Array.from(views.flatMap((view) => [...view]))],
    options,
  );
}

/** Each voxel's value, with its distance from the ball's centre. */
function around({ image: { size, spacing, sliceSpacing = 0 } }, slices, { x, y, z }) {
  const place = (index, count, step) => (index - (count - 1) / 2) * step;
  return slices.flatMap((values, k) =>
    [...values].map((value, i) => ({
      value,
      distance: Math.hypot(
        place(i % size, size, spacing) - x,
        place(Math.floor(i / size), size, spacing) - y,
        place(k, slices.length, sliceSpacing) - z,
      ),
    })),
  );
}

async function waterErrorHu(geometry, object = ball, options = {}) {
  const inside = around(geometry, await reconstructed(geometry, [object], options), object).filter(
    ({ distance }) => distance < 0.85 * object.radius,
  );
  return Math.sqrt(average(inside.map(({ value }) => (1000 * (value / WATER - 1)) ** 2)));
}

describe.each(["parallel", "flat", "arc", "cone", "cone arc"])(
  "water comes back within 10 HU RMS in a %s beam",
  (beam) => {
    const short = beam === "parallel" ? 180 : 201;
    test.each([
      ["a full turn", evenly(360, 180)],
      ["a short scan", evenly(short, 120)],
      ["a short scan, descending, on a reversed detector", evenly(-short, 120), { reversed: true }],
      ["three quarters of a turn", evenly(270, 150)],
      ["more than a turn", evenly(400, 190)],
      ["an offset detector", evenly(360, 240), { bins: 76, center: 11.3 }],
      ["an offset detector, to the other side", evenly(360, 240), { bins: 76, center: 62 }],
      ["a short scan whose axis is off by less than a pixel", evenly(short, 120), { center: 64.9 }],
      ["a full turn of 45 views", evenly(360, 45)],
      ["2,400 views", evenly(360, 2400)],
      ["uneven angles", jittered(360, 200)],
      ["uneven angles on a short scan", jittered(short, 150)],
      ["small pixels", evenly(360, 180), {}, { size: 41, spacing: 0.11 }],
      ["large pixels", evenly(360, 180), {}, { size: 17, spacing: 7 }],
    ])("%s", async (_, angles, detector, image) => {
      expect(await waterErrorHu(scan(beam, angles, detector, image))).toBeLessThan(10);
    });
  },
);

test.each(["flat", "cone"])(
  "a %s scan of exactly 180° is as good as its data, and says what is missing",
  async (beam) => {
    const geometry = scan(beam, evenly(180, 120));
    expect(await waterErrorHu(geometry, { ...ball, x: 0, y: 0 })).toBeLessThan(10);
    expect(await waterErrorHu(geometry)).toBeLessThan(25);
    expect(missingData(geometry)).toEqual([expect.stringMatching(/cover 180.0°, 19.5° less than the 199.5°/)]);
    expect(missingData(scan(beam, evenly(201, 120)))).toEqual([]);
  },
);

test("too little coverage is refused, naming the range needed", () => {
  expect(() => missingData(scan("flat", evenly(90, 90)))).toThrow(/cover 89.0°.*needs 180°, and 199.5°/);
  expect(() => missingData(scan("parallel", evenly(Math.PI, 90)))).toThrow(/radians/);
  const twoArcs = [0, 150].flatMap((start) => anglesDegrees({ angles: evenly(70, 70, start) }));
  expect(() => missingData(scan("parallel", twoArcs))).toThrow(/wedge of 81.0°/);
});

test("each filter keeps water, and they pass less noise in turn", async () => {
  const geometry = scan("flat", evenly(360, 180));
  const noises = [];
  for (const filter of FILTER_NAMES) {
    expect(await waterErrorHu(geometry, ball, { filter })).toBeLessThan(10);
    const [image] = await fbp(geometry, [normals(180 * 130, 1)], { filter });
    noises.push(rmsDifference(image, new Float32Array(image.length)));
  }
  expect(noises).toEqual([...new Set(noises)].sort((a, b) => b - a));
});

describe.each(["cone", "cone arc"])("a ball off the central plane, in a %s beam", (beam) => {
  const high = { x: -14, y: 8, z: 9, radius: 11, attenuation: WATER };
  const flat = scan(
    beam,
    evenly(360, 90),
    { rows: 61, rowSpacing: 1.3, rowCenter: 24.5, center: 60.25, reversed: true },
    { size: 64, spacing: 1 },
  );
  const geometry = { ...flat, image: { ...flat.image, slices: 55, sliceSpacing: 0.8 } };

  test("projects to its chords", async () => {
    const empty = Array.from({ length: 55 }, () => new Float32Array(64 * 64));
    const voxels = Float32Array.from(
      around(geometry, empty, high),
      ({ distance }) => WATER * Math.min(1, Math.max(0, high.radius + 0.5 - distance)),
    );
    const views = await project(
      geometry,
      empty.map((_, k) => voxels.subarray(k * 4096, (k + 1) * 4096)),
    );
    const exact = viewsOfBalls(geometry, anglesDegrees(geometry), [high]);
    for (const [i, view] of views.entries()) {
      expect(rmsDifference(view, exact[i]) / (2 * high.radius * WATER)).toBeLessThan(0.008);
    }
  });

  test("comes back from FDK in its place", async () => {
    const voxels = around(geometry, await reconstructed(geometry, [high]), high);
    expect(
      voxels.every(
        ({ value, distance }) => Math.abs(distance - high.radius) < 0.8 || value > WATER / 2 === distance < high.radius,
      ),
    ).toBe(true);
    expect(await waterErrorHu(geometry, high)).toBeLessThan(10);
  });
});
