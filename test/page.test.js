// The page that cleans scans by itself, and the browser entry under it.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { metal, readScan, sparse, view } from "../dist/index.js";
import { rmsDifference } from "../src/evaluation/metrics.ts";
import { paperMetalCase, paperSparseCases } from "../src/simulation/paper-protocol.ts";
import { Random } from "../src/volume/random.ts";
import { chromiumPath, termsIn, withBrowser } from "./browser.js";
import { body, describeWith, installed, saveSlices, scratch } from "./helpers.js";

const path = scratch();

describeWith(chromiumPath, "the cleaning page in Chromium", () => {
  const open = withBrowser();
  let served;
  beforeAll(async () => {
    served = await view();
    const { artifact } = paperMetalCase(body(1, 128), new Random(1));
    await saveSlices(path("dicom"), [body(2, 128), artifact, body(3, 128)]);
    await saveSlices(path("few.nii.gz"), [paperSparseCases(body(1, 128), [24])[0].artifact]);
  });
  afterAll(() => served.close());

  const click = (page, name) => page.getByRole("button", { name, exact: true }).click();
  const choose = async (page, button, files) => {
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), click(page, button)]);
    await chooser.setFiles(files);
  };
  const save = async (page, button, name) => {
    const [download] = await Promise.all([page.waitForEvent("download"), click(page, button)]);
    await download.saveAs(path(name));
    return readScan(path(name));
  };
  const expectAgreement = async ({ slices, positions }, file) => {
    const expected = await readScan(file);
    expect(positions).toEqual(expected.positions);
    for (const [i, values] of slices.entries()) expect(rmsDifference(values, expected.slices[i])).toBeLessThan(1);
  };

  test("cleans a DICOM folder as Node does, and no byte leaves", async () => {
    // Compressed, where dcmtk is there to do it, as the decoders are loaded in another way here.
    const compress = installed("dcmcjpls");
    for (const name of compress ? readdirSync(path("dicom")) : [])
      execFileSync(compress, [path("dicom", name), path("dicom", name)]);
    const page = await open(served.url);
    await choose(page, "Open folder", path("dicom"));
    await click(page, "Metal streaks");
    const cleaned = await save(page, "Save DICOM", "cleaned.zip");
    expect(await termsIn(page, "#facts")).toMatchObject({
      Result: expect.stringMatching(/^changed 1 of 3/),
      "Ran on": "WebAssembly",
    });
    await metal({ input: path("dicom"), output: path("node"), uncertainty: path("node-sigma.nii") });
    await expectAgreement(cleaned, path("node"));
    await expectAgreement(await save(page, "Save uncertainty", "uncertainty.nii.gz"), path("node-sigma.nii"));

    // All that it asked for were the page's own files, by name alone.
    const files = ["", ...readdirSync("dist/web")].map((name) => `GET ${served.url}${name}`);
    const asked = page.requests.filter((request) => !/^(data|blob):/.test(request.url()));
    expect(asked.map((request) => request.url())).toContain(`${served.url}guided.onnx`);
    for (const request of asked) expect(files).toContain(`${request.method()} ${request.url()}`);
    expect(await page.locator("meta[http-equiv]").getAttribute("content")).toMatch(
      /default-src 'none'.*connect-src 'self' data:;/,
    );
  });

  test("cleans a dropped NIfTI file as Node does, after a cancelled try", async () => {
    const page = await open(served.url);
    await page.getByText("Drop a DICOM folder").waitFor();
    await page.evaluate(
      (bytes) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "few.nii.gz"));
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
      },
      [...readFileSync(path("few.nii.gz"))],
    );
    await page.getByText("Slice 1 of 1").waitFor();
    await page.evaluate(() => {
      for (const name of ["Sparse views", "Cancel"])
        [...document.querySelectorAll("button")].find((b) => b.textContent === name).click();
    });
    await page.locator(".working").waitFor({ state: "hidden" });
    expect([await page.getByRole("button", { name: "Save NIfTI" }).count(), page.workers().length]).toEqual([0, 0]);

    await click(page, "Sparse views");
    const cleaned = await save(page, "Save NIfTI", "cleaned.nii.gz");
    await sparse({ input: path("few.nii.gz"), output: path("node.nii") });
    await expectAgreement(cleaned, path("node.nii"));
  });

  test("a bad file gets its message as text, several series a choice, and the phantom opens", async () => {
    const page = await open(served.url);
    const whole = readFileSync(path("few.nii.gz"));
    for (const [name, buffer, message] of [
      ["<img src=x>.nii", Buffer.from("notes"), "<img src=x>.nii: is not a NIfTI file"],
      ["cut.nii.gz", whole.subarray(0, whole.length >> 1), "cut.nii.gz: its compressed data is cut short or corrupt"],
      ["notes.txt", Buffer.from("notes"), "notes.txt: no DICOM images found; choose a DICOM folder, or one NIfTI file"],
    ]) {
      await choose(page, "Open files", { name, buffer, mimeType: "application/octet-stream" });
      await page.getByRole("alert").getByText(message, { exact: true }).waitFor();
    }
    await saveSlices(path("two", "a"), [body(1), body(2)]);
    await saveSlices(path("two", "b"), [body(1), body(2), body(3)]);
    writeFileSync(path("two", "README"), "stray");
    await choose(page, "Open folder", path("two"));
    await click(page, "Series 1, 3 files");
    await page.getByText("Slice 2 of 3").waitFor();
    await page.reload();
    await click(page, "Jaw with fillings");
    await page.getByText("Slice 2 of 3").waitFor();
    expect(await page.locator("img").count()).toBe(0);
  });

  test("the manual's example runs on the package's browser entry", async () => {
    const [, example] = readFileSync("docs/viewer.md", "utf8").match(/```js\n(.*?)```/s);
    const page = await open(served.url);
    const code = example.replace(
      /import (\{.*\}) from "destreak\/browser"/,
      `const $1 = await import("${served.url}destreak.js")`,
    );
    const loaded = await page.evaluate(
      async ([code, bytes]) => {
        const files = [new File([new Uint8Array(bytes)], "scan.nii.gz")];
        const loaded = [];
        const niivue = { loadFromArrayBuffer: (buffer, name) => loaded.push([name, buffer.byteLength > 1000]) };
        await new (async () => {}).constructor("files", "niivue", code)(files, niivue);
        return loaded;
      },
      [code, [...readFileSync(path("few.nii.gz"))]],
    );
    expect(loaded).toEqual([["cleaned.nii.gz", true]]);
  });
});
