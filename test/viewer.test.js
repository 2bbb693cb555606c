import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { pathToFileURL } from "node:url";
import { gunzipSync } from "node:zlib";
import fc from "fast-check";
import { afterEach, beforeAll, expect, test } from "vitest";
import { evaluate, metal, view } from "../dist/index.js";
import { ComparisonBuilder, decodeComparison, encodeComparison } from "../src/evaluation/comparison.ts";
import { panelPng } from "../src/formats/png.ts";
import { evenPlacement } from "../src/formats/raw-layout.ts";
import { writePage } from "../src/node/io/page-file.ts";
import { writeScan } from "../src/node/io/write-scan.ts";
import { paperMetalCase } from "../src/simulation/paper-protocol.ts";
import { Random } from "../src/volume/random.ts";
import { moved, volumeOf } from "../src/volume/volume.ts";
import { chromiumPath, drawn, screenOf, termsIn, withBrowser } from "./browser.js";
import { body, describeWith, normals, saveSlices, scratch, start } from "./helpers.js";

const path = scratch();
const served = [];
const serve = async (options) => {
  served.push(await view(options));
  return served.at(-1).url;
};
afterEach(() => Promise.all(served.splice(0).map(({ close }) => close())));

const savedIn = (file) => {
  const [, base64] = readFileSync(file, "utf8").match(/<script id="slices"[^>]*>([^<]*)/);
  return decodeComparison(new Uint8Array(gunzipSync(Buffer.from(base64, "base64"))).buffer);
};

/** A cube of 80 mm of water, with `hu` in the octant to the patient's left, front and head, in any storage order. */
function marked(steps, hu) {
  const sizes = steps.map((step) => 80 / Math.hypot(...step));
  const placement = evenPlacement(
    sizes,
    steps,
    steps.reduce((at, step, i) => moved(at, step, -(sizes[i] - 1) / 2), [0, 0, 0]),
  );
  const slices = placement.positions.map((position) =>
    new Float32Array(sizes[0] * sizes[1]).map((_, i) => {
      const [left, back, up] = moved(moved(position, steps[0], i % sizes[0]), steps[1], Math.floor(i / sizes[0]));
      return left > -8 && back < 8 && up > -8 ? hu : 0;
    }),
  );
  return { ...placement, slices };
}

beforeAll(async () => {
  const { artifact } = paperMetalCase(body(1, 96), new Random(1));
  await saveSlices(path("Jane Roe"), [body(2, 96), body(3, 96), artifact, body(4, 96)]);
});

test("a comparison survives its encoding, and past its limit keeps the slices that changed most", () => {
  fc.assert(
    fc.property(
      fc.uniqueArray(fc.integer({ min: 0, max: 50 }), { minLength: 1 }),
      fc.integer({ min: 1, max: 6 }),
      (changes, most) => {
        const before = body(1, 3).values;
        const builder = new ComparisonBuilder(volumeOf(changes.map(() => body(1, 3))), 9 * most);
        for (const change of changes)
          builder.add(
            before,
            before.map((hu) => hu + change / 2),
            Uint8Array.of(0, change & 1),
          );
        const comparison = builder.finish(["a", "b"], { é: "漢" });
        expect(decodeComparison(new Uint8Array(Buffer.concat(encodeComparison(comparison))).buffer)).toEqual(
          comparison,
        );
        const largest = changes.toSorted((a, b) => b - a).slice(0, most);
        expect(comparison.slices.map(({ number }) => changes[number - 1])).toEqual(
          changes.filter((c) => largest.includes(c)),
        );
      },
    ),
  );
});

test("the server answers only on loopback, to its own name and token, with its own files", async () => {
  const { child, done } = start(["view", path("Jane Roe")]);
  const url = new URL(await new Promise((found) => child.stdout.once("data", (text) => found(`${text}`.trim()))));
  const status = (path, headers) =>
    new Promise((answer) =>
      get({ host: url.hostname, port: url.port, path, headers }, (response) => answer(response.resume().statusCode)),
    );
  expect(url.hostname).toBe("127.0.0.1");
  expect(await status(`${url.pathname}slices`)).toBe(200);
  expect(await status(`${url.pathname}slices`, { host: `rebound.example:${url.port}` })).toBe(403);
  for (const wrong of ["/slices", "/", `/${"x".repeat(24)}/slices`]) expect(await status(wrong)).toBe(403);
  for (const other of ["../../package.json", "%2e%2e/index.js", "guided.onnx"])
    expect(await status(url.pathname + other)).toBe(404);
  await expect(view({ port: Number(url.port) })).rejects.toThrow(/port \d+ is taken/);
  child.kill("SIGINT");
  expect((await done).status).toBe(0);
});

test("a report holds the run's facts and nothing of the patient, and is an output like any other", async () => {
  const options = { input: path("Jane Roe"), method: "li", output: path("li.nii"), report: path("li.html") };
  await metal(options);
  const { facts, slices, ...rest } = savedIn(path("li.html"));
  expect(facts).toEqual({ Method: "metal li", Result: expect.stringMatching(/^changed 1 of 4 slices/) });
  expect(slices.map(({ change, metalPixels }) => change > 0 && metalPixels.length > 0)).toEqual([
    false,
    false,
    true,
    false,
  ]);
  expect(Object.keys(rest).sort()).toEqual(["columns", "names", "rows", "steps", "totalSlices"]);
  expect(readFileSync(path("li.html"), "utf8") + JSON.stringify(rest)).not.toMatch(/Jane/);
  await expect(metal({ ...options, output: path("other.nii") })).rejects.toThrow(/li.html: exists/);
  await expect(metal({ ...options, force: true, report: path("Jane Roe", "r.html") })).rejects.toThrow(
    /within the input/,
  );
  await expect(view({ input: options.input, output: path("page.nii") })).rejects.toThrow(/must end in .html/);

  const { psnrDb } = await evaluate({ result: options.input, truth: options.output, report: path("scores.html") });
  expect(savedIn(path("scores.html")).facts.Scores).toContain(`PSNR ${psnrDb.toFixed(2)} dB`);
});

describeWith(chromiumPath, "the viewer in Chromium", () => {
  const open = withBrowser();
  const boxOf = (page, pane) => page.locator("figure").nth(pane).boundingBox();

  // biome-ignore format: a table
  test.each([
    ["as DICOM has it", [[2, 0, 0], [0, 2, 0], [0, 0, 4]]],
    ["sagittal and reversed", [[0, -2, 0], [0, 0, -4], [-1, 0, 0]]],
  ])("each plane is in the radiological convention, and the readout is what is shown: stored %s", async (_, steps) => {
    for (const [name, hu] of [["a.nii", 240], ["b.nii", 140]]) await writeScan(path(name), marked(steps, hu), "test");
    const page = await open(await serve({ input: path("a.nii"), after: path("b.nii") }));
    await page.getByText(/^Slice \d/).waitFor();
    // The patient's left is on the screen's right, the front is up or to the left, and the head is up.
    for (const [plane, right, labels] of [["Axial", 1, "RLAP"], ["Coronal", 1, "RLSI"], ["Sagittal", -1, "APSI"]]) {
      await page.getByRole("button", { name: plane }).click();
      const { x, y, width, height } = await boxOf(page, 0);
      // The octant's corner is 8 mm past the middle, which is a tenth of the side.
      const at = (across, up) => [x + width / 2 + (right * across * width) / 80, y + height / 2 - (up * width) / 80];
      const colour = await screenOf(page);
      const greys = [at(-5, -5), at(-11, 20), at(20, -11)].map(([x, y]) => [colour(x, y)[0], colour(x + width + 1, y)[0]]);
      for (const [i, expected] of [[255, 191], [102, 102], [102, 102]].entries()) {
        for (const pane of [0, 1]) expect(Math.abs(greys[i][pane] - expected[pane]), plane).toBeLessThan(4);
      }
      expect((await page.locator("figure:first-child .direction").allTextContents()).join("")).toBe(labels);
      await page.mouse.move(...at(-5, -5));
      expect(await termsIn(page, "#cursor")).toEqual({ Before: "240", After: "140", Difference: "100" });
      await page.mouse.move(...at(-11, 20));
      expect((await termsIn(page, "#cursor")).Before).toBe("0");
    }

    // Zoomed and panned, the edge is still where the readout says.
    const { x, y, width, height } = await boxOf(page, 0);
    const edge = [x + width / 2 + width / 10, y + height / 2 + width / 10];
    await page.mouse.move(...edge);
    for (const key of "++++") await page.keyboard.press(key);
    await page.mouse.down({ button: "middle" });
    await page.mouse.move(edge[0] + 40, edge[1] - 90);
    await page.mouse.up({ button: "middle" });
    const colour = await screenOf(page);
    for (const [dx, dy, hu, grey] of [[-24, -44, "240", 255], [24, -44, "0", 102], [-24, 44, "0", 102]]) {
      const point = [edge[0] + 40 + dx, edge[1] - 90 + dy];
      await page.mouse.move(...point);
      expect((await termsIn(page, "#cursor")).Before).toBe(hu);
      expect(Math.abs(colour(...point)[0] - grey)).toBeLessThan(4);
    }
  });

  test("a saved page works offline and by keyboard: wipe, difference, metal, circle and the strip", async () => {
    const noise = normals(128 * 128, 1, 20);
    const flat = (hu, noisy = 0) => noise.map((value) => hu + noisy * value);
    const builder = new ComparisonBuilder(volumeOf(Array(6).fill(body(1, 128, 1))), 3 * 128 * 128);
    const rod = Uint8Array.from(noise, (_, i) => i % 128 < 20);
    for (const change of [0, 30, 0, 100, 0, 10]) builder.add(flat(40 + change, change / 100), flat(40), rod);
    await writePage(
      path("saved.html"),
      builder.finish(["Before", "After"], { Note: "</script><img src=x onerror=alert(1)>" }),
    );

    const page = await open(`${pathToFileURL(path("saved.html"))}`, { offline: true });
    await page.getByText("Slice 4 of 6").waitFor();
    expect(await termsIn(page, "#facts")).toMatchObject({
      Note: "</script><img src=x onerror=alert(1)>",
      "This page holds": "only the 3 slices that differ most",
    });
    expect(await page.getByRole("button", { name: "Coronal" }).isDisabled()).toBe(true);
    for (const key of "o]]]]]]]") await page.keyboard.press(key);
    const [mean, deviation] = (await termsIn(page, "#circle")).Before.split(" ± ").map(Number);
    expect([Math.round(mean / 4), Math.round(deviation / 2)]).toEqual([35, 10]);

    for (const key of ["Escape", "n", "n", "w", "m"]) await page.keyboard.press(key);
    await page.getByText("Slice 6 of 6").waitFor();
    await page.keyboard.press("ArrowUp");
    const { x, y, width, height } = await boxOf(page, 0);
    const along = async (...shares) => {
      const colour = await screenOf(page);
      return shares.map((share) => colour(x + width / 2 + share * height, y + height / 3));
    };
    const [metalColour, before, after] = await along(-0.45, -0.1, 0.1);
    expect(metalColour[0] - metalColour[1]).toBeGreaterThan(80);
    expect(before[0]).toBeGreaterThan(145);
    expect(Math.abs(after[0] - 128)).toBeLessThan(3);
    await page.keyboard.press("d");
    await page.getByText("Before − after").waitFor();
    const bars = await page.locator(".bars").boundingBox();
    await page.mouse.click(bars.x + 10, bars.y + 10);
    await page.getByText("Slice 2 of 6").waitFor();
    expect(page.requests.map((request) => new URL(request.url()).protocol).filter((p) => p !== "data:")).toEqual([
      "file:",
    ]);
  });

  test("a burst of scrolling is drawn once, not queued", async () => {
    await saveSlices(path("long.nii"), Array(400).fill(body(1, 32)));
    const page = await open(await serve({ input: path("long.nii") }));
    await page.getByText("Slice 201 of 400").waitFor();
    const drawings = await page.evaluate(async () => {
      let count = 0;
      new MutationObserver((changes) => (count += changes.length)).observe(document.querySelector("footer p"), {
        childList: true,
      });
      for (let i = 0; i < 150; i++)
        document.querySelector("figure").dispatchEvent(new WheelEvent("wheel", { deltaY: 100 }));
      for (let frame = 0; frame < 5; frame++) await new Promise(requestAnimationFrame);
      return count;
    });
    await page.getByText("Slice 351 of 400").waitFor();
    expect(drawings).toBeLessThan(4);
  });

  test("a run's curves and previews grow", async () => {
    mkdirSync(path("run/previews"), { recursive: true });
    writeFileSync(path("run/checkpoint.onnx"), "");
    const log = (text) => writeFileSync(path("run/log.jsonl"), text, { flag: "a" });
    log('{"step":1,"seconds":5,"loss":2,"<b>":1}\n{"step":9,"sec');
    const page = await open(await serve({ input: path("run") }));
    await page.getByText("<b>: 1.000").waitFor();
    writeFileSync(path("run/previews/step-0000009.png"), panelPng([[body(1)]]));
    log('onds":60,"validation":{"psnrDb":41.5,"inputPsnrDb":30}}\n');
    await page.getByText(/Validation PSNR.*41.50/).waitFor();
    await page.waitForFunction(() => document.querySelector("img").naturalWidth === 64);
    await drawn(page);
    expect(await page.locator("canvas").count()).toBe(3);
  });
});
