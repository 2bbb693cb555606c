import { InputError } from "../volume/errors.ts";
import { binRays, type Geometry, viewCount } from "./geometry.ts";
import { Cells, type Pass, passes } from "./lanes.ts";
import { unfolded } from "./symmetry.ts";

/**
 * Line integrals, [view, bin], of each image. With attenuation per millimetre they have no unit.
 * Given `wanted`, only the rays where it is not zero are sure to be computed.
 */
export function project(geometry: Geometry, images: Float32Array[], wanted?: Float32Array): Float32Array[] {
  const sinograms = blankSinograms(geometry, images);
  // Each pose wants other rays, and all lanes walk each of them. Several images fill the lanes without that waste.
  const symmetry = wanted && images.length > 1 ? unfolded(geometry) : undefined;
  for (const pass of passes(geometry, images, sinograms, symmetry)) {
    const { image, sinogram, parameters } = layOut(geometry, pass);
    image.load(pass.images);
    if (wanted) sinogram.load(pass.sinograms.map((plane) => ({ ...plane, values: wanted })));
    else sinogram.fill(1);
    pass.workspace.kernels.projectRays(...parameters);
    sinogram.addTo(pass.sinograms, geometry.image.spacing);
  }
  return sinograms;
}

/** The exact adjoint of `project`. To reconstruct, use `fbp`. */
export function backproject(geometry: Geometry, sinograms: Float32Array[]): Float32Array[] {
  const images = blankImages(geometry, sinograms);
  for (const pass of passes(geometry, images, sinograms)) {
    const { image, sinogram, parameters } = layOut(geometry, pass);
    sinogram.load(pass.sinograms);
    pass.workspace.kernels.backprojectRays(...parameters);
    image.addTo(pass.images, geometry.image.spacing);
  }
  return images;
}

function layOut(geometry: Geometry, { workspace, lanes, views, viewCount }: Pass) {
  const { size, spacing } = geometry.image;
  const { bins } = geometry.detector;
  const rays = binRays(geometry).flatMap((ray) => [
    Math.cos(ray.fanAngle),
    Math.sin(ray.fanAngle),
    ray.offsetMm / spacing,
  ]);
  const rayTable = workspace.put(Float64Array.from(rays));
  const image = new Cells(workspace, lanes, size, size, 1);
  const sinogram = new Cells(workspace, lanes, viewCount, bins);
  const parameters = [lanes / 4, image.address, size, sinogram.address, views, viewCount, rayTable, bins];
  return { image, sinogram, parameters };
}

/** An empty image for each sinogram, which must fit the geometry. */
export function blankImages(geometry: Geometry, sinograms: Float32Array[]): Float32Array[] {
  if (geometry.beam === "cone") throw new InputError("a cone beam has no sinogram for each slice");
  checkStack(sinograms, "sinogram", viewCount(geometry), geometry.detector.bins);
  return sinograms.map(() => new Float32Array(geometry.image.size ** 2));
}

function blankSinograms(geometry: Geometry, images: Float32Array[]): Float32Array[] {
  checkStack(images, "image", geometry.image.size, geometry.image.size);
  return images.map(() => new Float32Array(viewCount(geometry) * geometry.detector.bins));
}

export function checkStack(
  planes: Float32Array[],
  kind: string,
  rows: number,
  columns: number,
  count = planes.length,
): void {
  if (planes.length !== count) {
    throw new InputError(`the geometry has ${count} ${kind}s, but ${planes.length} were given`);
  }
  const misfit = planes.find(({ length }) => length !== rows * columns);
  if (misfit) {
    throw new InputError(`the geometry's ${kind} is ${rows} x ${columns}, but one has ${misfit.length} values`);
  }
}
