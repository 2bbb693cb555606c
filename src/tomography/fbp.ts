import { product } from "../volume/vectors.ts";
import { completed } from "./coverage.ts";
import { type Filter, ViewFilter } from "./filter.ts";
import { centerBin, type Geometry, isArc, pitchAtAxisMm, sourceMm, viewCount } from "./geometry.ts";
import { Cells, passes } from "./lanes.ts";
import { blankImages } from "./projector.ts";
import { rayWeights } from "./ray-weights.ts";
import { symmetryOfHalves } from "./symmetry.ts";

/** Slice after slice has the same scan, whose weights and filter are worked out once. */
let last: ({ key: string; weights: Float32Array; viewFilter: ViewFilter } & ReturnType<typeof completed>) | undefined;

/** Filtered back-projection (Kak and Slaney, chapter 3) of parallel or fan views. Gives attenuation per millimetre. */
export function fbp(scan: Geometry, measured: Float32Array[], filter: Filter = "ramp"): Float32Array[] {
  const key = JSON.stringify([scan, filter]);
  if (last?.key !== key) {
    const { geometry, sources } = completed(structuredClone(scan));
    last = { key, geometry, sources, weights: rayWeights(geometry), viewFilter: new ViewFilter(geometry, filter) };
  }
  const { geometry, sources, weights, viewFilter } = last;
  const images = blankImages(scan, measured);
  const weighted = measured.map((sinogram) =>
    product(
      weights,
      viewCount(geometry) === viewCount(scan) ? sinogram : pickViews(sinogram, scan.detector.bins, sources),
    ),
  );
  return addViews(geometry, weighted, images, viewFilter);
}

/** FBP's back-projection alone. It is close to the adjoint of `project`, without that one's moiré. */
export function smear(geometry: Geometry, sinograms: Float32Array[]): Float32Array[] {
  return addViews(geometry, sinograms, blankImages(geometry, sinograms));
}

function addViews(
  geometry: Geometry,
  sinograms: Float32Array[],
  images: Float32Array[],
  viewFilter?: ViewFilter,
): Float32Array[] {
  const { size } = geometry.image;
  const margin = viewFilter?.margin ?? 2;
  // Finding a pixel's bins costs as much as adding a vector, so the fuller the lanes, the better.
  const halves = symmetryOfHalves(geometry);
  const rows = halves ? size / 2 : size;
  for (const pass of passes(geometry, images, sinograms, halves)) {
    const { workspace, lanes, views, viewCount } = pass;
    const sinogram = new Cells(workspace, lanes, viewCount, geometry.detector.bins, 0, margin);
    const image = new Cells(workspace, lanes, rows, size);
    sinogram.load(pass.sinograms);
    viewFilter?.apply(workspace, sinogram.address, viewCount, lanes);
    workspace.kernels.backprojectPixels(
      lanes / 4,
      image.address,
      rows,
      size,
      sinogram.address,
      views,
      viewCount,
      sinogram.width,
      ...landing(geometry, margin),
    );
    image.addTo(pass.images, 1);
  }
  return images;
}

export function pickViews(sinogram: Float32Array, bins: number, views: number[]): Float32Array {
  const picked = new Float32Array(views.length * bins);
  for (const [i, view] of views.entries()) picked.set(sinogram.subarray(view * bins, (view + 1) * bins), i * bins);
  return picked;
}

/** How the kernels find the bin under a pixel: arc or not, the source's distance, bins a pixel, and the central bin. */
export function landing(geometry: Geometry, margin: number): number[] {
  const { spacing } = geometry.image;
  return [
    Number(isArc(geometry)),
    sourceMm(geometry) / spacing,
    spacing / pitchAtAxisMm(geometry),
    centerBin(geometry) + margin,
  ];
}
