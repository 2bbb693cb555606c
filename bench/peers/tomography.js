import { join } from "node:path";
import { rmsDifference } from "../../dist/evaluation/metrics.js";
import { npyHeader } from "../../dist/formats/npy.js";
import { fbp, parallelScan, project, toAttenuation } from "../../dist/index.js";
import { jawPhantom } from "../../dist/simulation/jaw-phantom.js";
import { resampled } from "../../dist/volume/image.js";
import { runCommand } from "../tools.js";
import { ask, CORES, folder, load, medianSeconds, save } from "./exchange.js";

const WATER = 0.02;
const [VIEWS, STACK, COMMAND_SLICES] = [720, 32, 64];
/** scikit-image turns about the middle of a pixel, which is the image's own middle only at an odd size. */
const SIZES = { ASTRA: 512, "scikit-image": 511 };

export async function* tomography() {
  for (const [name, size] of Object.entries(SIZES)) {
    const geometry = parallelScan(size, 1, VIEWS);
    const { bins } = geometry.detector;
    const image = toAttenuation(resampled(jawPhantom(), size), WATER);
    const [sinogram] = await project(geometry, [image]);
    save("image", image);
    save("sinogram", sinogram);
    const theirs = await ask("tomography.py", { peer: name, size, views: VIEWS, bins });
    const peer = `${name} ${theirs.version}`;

    const [projected, [reconstructed]] = [load("projection"), await fbp(geometry, [sinogram])];
    const theirBins = projected.length / VIEWS;
    const shift = (bins >> 1) - (theirBins >> 1);
    const sameRays = projected.map((_, i) => sinogram[Math.floor(i / theirBins) * bins + (i % theirBins) + shift]);
    for (const [work, operator, plane, apart] of [
      ["projection", project, image, `${(rmsDifference(sameRays, projected) / WATER).toFixed(2)} mm of water`],
      ["FBP", fbp, sinogram, `${((1000 / WATER) * rmsDifference(reconstructed, load("FBP"))).toFixed(1)} HU`],
    ]) {
      for (const slices of [STACK, 1]) {
        const seconds = await medianSeconds(() => operator(geometry, Array(slices).fill(plane), { threads: 1 }), 0.5);
        const what = slices > 1 ? "a slice of a stack" : "one slice";
        yield { work: `${work}, ${what}, one core`, peer, ours: seconds / slices, theirs: theirs[work], apart };
      }
    }
    if (name !== "ASTRA") continue;

    const views = Array.from({ length: VIEWS }, (_, view) => Buffer.from(sinogram.buffer, 4 * view * bins, 4 * bins));
    const rows = views.flatMap((view) => Array(COMMAND_SLICES).fill(view));
    save("views.npy", Buffer.concat([npyHeader([VIEWS, COMMAND_SLICES, bins]), ...rows]));
    save("geometry.json", JSON.stringify(geometry));
    const [input, geometryFile, output] = ["views.npy", "geometry.json", "out.nii"].map((file) => join(folder, file));
    const { seconds } = await runCommand("reconstruct", input, "--geometry", geometryFile, "-o", output, "--force");
    const work = `\`reconstruct\`, ${COMMAND_SLICES} slices, against the peer's FBP alone`;
    yield { work, peer, ours: seconds, theirs: (COMMAND_SLICES * theirs.FBP) / CORES };
  }
}
