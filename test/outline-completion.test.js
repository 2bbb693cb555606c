import { expect, test } from "vitest";
import { completeOutline } from "../src/metal/outline-completion.ts";
import { measureStreakAmplitude } from "../src/metal/streak-amplitude.ts";
import { maskWhere } from "../src/volume/masks.ts";

const SIZE = 41;
const RADII = Float32Array.from({ length: SIZE * SIZE }, (_, i) =>
  Math.hypot((i % SIZE) - 20, Math.floor(i / SIZE) - 20),
);

/** An image whose value depends on the distance from its centre. */
const createRadialImage = (getHu) => ({ rows: SIZE, columns: SIZE, spacingMm: 0.3, values: RADII.map(getHu) });
const createRing = (inner, outer) => maskWhere(RADII, (radius) => radius >= inner && radius <= outer);
const complete = (image, marked, confidence, saturationHu) =>
  completeOutline(
    image,
    marked,
    Float32Array.from(marked, (is) => (is ? confidence : -5)),
    saturationHu,
  );

test("on unclipped data a confident outline grows to half the maximum, and leaves the bloom out", () => {
  const rod = createRadialImage((radius) => (radius <= 6 ? 12000 : radius <= 8 ? 4000 : 0));
  expect(complete(rod, createRing(0, 2), 9)).toEqual(createRing(0, 6));
});

test("the darker inside of a solid implant is filled, and tissue inside a hollow one is not", () => {
  const createShell = (insideHu) => createRadialImage((radius) => (radius < 5 ? insideHu : radius <= 8 ? 16000 : 0));
  expect(complete(createShell(5000), createRing(5, 8), 9)).toEqual(createRing(0, 8));
  expect(complete(createShell(100), createRing(5, 8), 9)).toEqual(createRing(5, 8));
});

test("in a dental scan an unsure outline is dropped if it marks little of its region, and else keeps its rim", () => {
  const tooth = createRadialImage((radius) => (radius <= 6 ? 5000 : radius <= 8 ? 1500 : -1000));
  expect(complete(tooth, createRing(0, 1), 1).includes(1)).toBe(false);
  expect(complete(tooth, createRing(0, 5), 1)).toEqual(createRing(0, 8));
});

test("on clipped data a notch is closed, and a saturated streak is not followed", () => {
  const disc = createRing(0, 6);
  const isStreak = (i) => Math.floor(i / SIZE) === 20;
  const image = createRadialImage((_, i) => (disc[i] || isStreak(i) ? 3071 : 0));
  const notch = 14 * SIZE + 20;
  const implant = complete(
    image,
    maskWhere(disc, (is, i) => is && i !== notch),
    9,
    3071,
  );
  expect(implant).toEqual(maskWhere(disc, (is, i) => is || (isStreak(i) && RADII[i] <= 7)));
});

test("the streak amplitude is a uniform change's size, and ignores the implant's rim", () => {
  const image = createRadialImage(() => 0);
  const measure = (getHu) => measureStreakAmplitude(image, RADII.map(getHu), createRing(0, 2));
  expect(measure(() => 30)).toBeCloseTo(30, 1);
  expect(measure((radius) => (radius <= 4 ? 2000 : 0))).toBe(0);
});

test("on clipped data a dim crack through an implant is closed", () => {
  const disc = createRing(0, 6);
  const marked = maskWhere(disc, (is, i) => is && i % SIZE !== 20);
  const image = createRadialImage((_, i) => (marked[i] ? 3071 : disc[i] ? 1800 : 0));
  const implant = complete(image, marked, 9, 3071);
  expect(maskWhere(implant, (is, i) => is && RADII[i] <= 5)).toEqual(createRing(0, 5));
});
