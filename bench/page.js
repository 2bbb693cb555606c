// Times the viewer in Chromium without a GPU: opening two scans of 400 slices of 512 x 512, and scrolling through them.
// Usage: node bench/page.js [CHROMIUM]
import { join } from "node:path";
import { chromium } from "playwright-core";
import { view } from "../dist/index.js";
import { writeScan } from "../dist/node/io/write-scan.js";
import { phantomSeries, printTable, processor, scratchFolder, timed } from "./tools.js";

const folder = scratchFolder();
const [input, after] = ["before.nii", "after.nii"].map((name) => join(folder, name));
await writeScan(input, phantomSeries(400, 100), "phantom");
await writeScan(after, phantomSeries(400, 0), "phantom");
const args = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"];
const browser = await chromium.launch({ executablePath: process.argv[2] ?? "/usr/bin/chromium", args });
const page = await browser.newPage({ viewport: { width: 1366, height: 700 } });

let served;
const opening = await timed(async () => {
  served = await view({ input, after });
  await page.goto(served.url);
  await page.getByText(/^Slice \d/).waitFor();
});
const rows = [];
for (const plane of ["Axial", "Coronal", "Sagittal"]) {
  await page.getByRole("button", { name: plane }).click();
  const frames = await page.evaluate(async () => {
    const times = [];
    for (let i = 0; i < 45; i++) {
      document.querySelector("figure").dispatchEvent(new WheelEvent("wheel", { deltaY: 100 }));
      await new Promise(requestAnimationFrame);
      times.push(performance.now());
    }
    return times.slice(5).map((time, i) => time - times[i + 4]);
  });
  rows.push([plane, frames.toSorted((a, b) => a - b)[frames.length >> 1], Math.max(...frames)]);
}
await Promise.all([browser.close(), served.close()]);
console.log(`${processor()}. Opened in ${opening.toFixed(1)} s.\n`);
printTable(["plane", "median ms a slice", "slowest"], rows, 0);
