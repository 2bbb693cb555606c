import { blur } from "../tomography/blur.ts";
import { AIR_HU, clamp, type Image, mapValues } from "../volume/image.ts";
import type { Random } from "../volume/random.ts";
import { dot, scaled } from "../volume/vectors.ts";
import type { Material } from "./materials.ts";
import { centerOfPixel, coverage, type Grid, paint, type Shape } from "./shapes.ts";

export type Point = Pick<Shape, "x" | "y">;

/** Everything of one material: for each sub-slice, the pixels of the metal grid that it fills. */
export interface MetalPart {
  material: Material;
  /** Below 1, the implant is porous or hollow on a scale finer than the grid. */
  density: number;
  subSlices: Set<number>[];
}

const TISSUE_ABOVE_HU = -200;
/** In pixels of the metal grid. Anything thinner could miss every pixel centre. */
const MIN_HALF_WIDTH = 0.72;
/** How much of the replaced tissue's fine detail stays under painted tissue: its noise, but not its edges. */
const MAX_RETAINED_DETAIL_HU = 25;

export const createDisc = (center: Point, radiusMm: number): Shape => ({
  x: center.x,
  y: center.y,
  halfLength: radiusMm,
  halfWidth: radiusMm,
});

export const offsetPoint = ({ x, y }: Point, angle: number, distanceMm: number): Point => ({
  x: x + distanceMm * Math.cos(angle),
  y: y + distanceMm * Math.sin(angle),
});

/** A slice's tissue and the implants in it. */
export class Scene {
  readonly parts: MetalPart[] = [];
  readonly metalGrid: Grid;
  /** Through the slice's thickness an implant may shift, grow or end. */
  readonly subSliceCount: number;
  private readonly axialVariation: number;
  private trabecularTexture: Float32Array | undefined;

  constructor(
    readonly grid: Grid,
    readonly tissue: Float32Array,
    readonly random: Random,
    /** Implants fill whole pixels and the slice's whole thickness. */
    hasWholePixelImplants: boolean,
  ) {
    const oversampling = hasWholePixelImplants ? 1 : grid.spacingMm > 0.6 ? 3 : 2;
    this.metalGrid = { size: grid.size * oversampling, spacingMm: grid.spacingMm / oversampling };
    this.axialVariation = hasWholePixelImplants || random.chance(0.25) ? 0 : random.logUniform(0.15, 1.6);
    this.subSliceCount = this.axialVariation > 0 ? 3 : 1;
  }

  get fieldMm(): number {
    return this.grid.size * this.grid.spacingMm;
  }

  toImage(values: Float32Array): Image {
    return { rows: this.grid.size, columns: this.grid.size, values };
  }

  getHu({ x, y }: Point): number {
    const { size, spacingMm } = this.grid;
    const [column, row] = [x, y].map((mm) => Math.round(mm / spacingMm + (size - 1) / 2));
    return Math.min(column, row) < 0 || Math.max(column, row) >= size ? AIR_HU : this.tissue[row * size + column];
  }

  /** A point in view that is denser than `aboveHu`, with tissue `marginMm` to each side, as far as the slice allows. */
  samplePoint(aboveHu = TISSUE_ABOVE_HU, marginMm = 4): Point {
    for (let attempt = 0; attempt < 3000; attempt++) {
      const point = centerOfPixel(this.grid, this.random.index(this.tissue.length));
      const [minHu, reachMm] = attempt < 2000 ? [aboveHu, marginMm] : [TISSUE_ABOVE_HU, 0];
      if (Math.hypot(point.x, point.y) > 0.46 * this.fieldMm || this.getHu(point) <= minHu) continue;
      const neighbours = [0, 1, 2, 3].map((quadrant) => offsetPoint(point, (quadrant * Math.PI) / 2, reachMm));
      if (neighbours.every((neighbour) => this.getHu(neighbour) > TISSUE_ABOVE_HU)) return point;
    }
    return { x: 0, y: 0 };
  }

  /** A point `depthMm` under the skin, or above it if negative, with the direction of the skin there. */
  sampleSkinPoint(depthMm: number): Point & { angle: number } {
    const { x, y } = this.samplePoint();
    const outwards = Math.atan2(y, x);
    const getPoint = (mm: number) => offsetPoint({ x: 0, y: 0 }, outwards, mm);
    let radius = 0.48 * this.fieldMm;
    while (radius > 0 && this.getHu(getPoint(radius)) <= TISSUE_ABOVE_HU) radius -= this.grid.spacingMm;
    return { ...getPoint(Math.min(radius - depthMm, 0.48 * this.fieldMm)), angle: outwards + Math.PI / 2 };
  }

  /** An irregular outline of about this radius. */
  sampleBlob({ x, y }: Point, radiusMm: number): Shape {
    const { random } = this;
    const roughness = random.uniform(0, 0.2);
    return {
      x,
      y,
      halfLength: radiusMm,
      halfWidth: radiusMm * random.uniform(0.45, 1),
      angle: random.uniform(0, Math.PI),
      waves: [2, 3, 4].map(() => [random.uniform(0, roughness), random.uniform(0, 2 * Math.PI)]),
    };
  }

  /** Noise of unit variance, correlated over `sigma` pixels. */
  sampleNoise(sigma: number): Float32Array {
    const noise = blur(this.toImage(mapValues(this.tissue, () => this.random.uniform(-1, 1))), sigma);
    return scaled(noise, Math.sqrt(noise.length / dot(noise, noise)));
  }

  addTissue(shape: Shape, hu: number): void {
    const isLarge = shape.halfWidth > 12 * this.grid.spacingMm;
    paint(this.grid, this.tissue, shape, hu, isLarge ? 1 : 2);
  }

  addTrabecularBone(shape: Shape, hu: number, textureHu: number): void {
    this.trabecularTexture ??= this.sampleNoise(Math.max(0.5, 0.4 / this.grid.spacingMm));
    for (const index of coverage(this.grid, shape, 1).keys()) {
      this.tissue[index] = hu + textureHu * this.trabecularTexture[index];
    }
  }

  /** Runs `paintTissue`, and gives what it painted a scanner's blur of `sigma` pixels and the slice's own noise. */
  blendPainted<T>(sigma: number, paintTissue: () => T): T {
    const { tissue } = this;
    const before = tissue.slice();
    const result = paintTissue();
    const changed = mapValues(tissue, (hu, i) => (hu === before[i] ? 0 : 1));
    const [weights, smoothBefore, smoothAfter] = [changed, before, tissue].map((values) =>
      blur(this.toImage(values), sigma),
    );
    for (let i = 0; i < tissue.length; i++) {
      const detail = clamp(before[i] - smoothBefore[i], -MAX_RETAINED_DETAIL_HU, MAX_RETAINED_DETAIL_HU);
      tissue[i] = before[i] + Math.min(1, 8 * weights[i]) * (smoothAfter[i] + detail - before[i]);
    }
    return result;
  }

  /** With `wallMm`, the shape is hollow. It does not displace earlier implants. */
  addMetal(material: Material, shape: Shape, wallMm = Infinity): void {
    const { random, axialVariation, metalGrid } = this;
    const part = this.getPart(material);
    const [slopeX, slopeY, growth] = [0.5, 0.5, 0.3].map((scale) => scale * axialVariation * random.normal());
    const absent = axialVariation > 0.4 ? random.pick([[], [], [], [], [0], [2], [0, 1], [1, 2]]) : [];
    const minMm = MIN_HALF_WIDTH * metalGrid.spacingMm;
    const wall = Math.max(2 * minMm, wallMm);
    for (const [subSlice, pixels] of part.subSlices.entries()) {
      if (absent.includes(subSlice)) continue;
      const z = subSlice - (this.subSliceCount - 1) / 2;
      const marginMm = clamp(growth * z, -0.6, 0.4) * Math.min(shape.halfLength, shape.halfWidth, 4);
      const [halfLength, halfWidth] = [shape.halfLength, shape.halfWidth].map((mm) => Math.max(minMm, mm + marginMm));
      const outer = { ...shape, x: shape.x + slopeX * z, y: shape.y + slopeY * z, halfLength, halfWidth };
      const inner = { ...outer, halfLength: halfLength - wall, halfWidth: halfWidth - wall };
      const hollow = Math.min(inner.halfLength, inner.halfWidth) > minMm ? coverage(metalGrid, inner, 1) : undefined;
      for (const index of coverage(metalGrid, outer, 1).keys()) {
        if (!hollow?.has(index) && !this.parts.some(({ subSlices }) => subSlices[subSlice].has(index)))
          pixels.add(index);
      }
    }
  }

  private getPart(material: Material): MetalPart {
    const existing = this.parts.find((part) => part.material === material);
    if (existing) return existing;
    const isPorous = material !== "titanium" && material !== "aluminium" && this.random.chance(0.2);
    const density = isPorous ? this.random.uniform(0.35, 1) : 1;
    const part = { material, density, subSlices: Array.from({ length: this.subSliceCount }, () => new Set<number>()) };
    this.parts.push(part);
    return part;
  }
}
