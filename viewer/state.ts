import { clamp } from "../src/volume/image.ts";
import { axesIn, type Grid, PLANES, type PlaneName } from "./grid.ts";

/** Level and width, in HU. */
export const WINDOWS = { soft: [40, 400], bone: [450, 1800], lung: [-600, 1500], dental: [1000, 4000] };
export type WindowName = keyof typeof WINDOWS;
export type Layout = "side" | "wipe" | "difference";
export type Tool = "window" | "pan" | "circle";

/** In the plane, in millimetres from its middle along the patient's axes. */
export type Point = [across: number, up: number];

const MOST_ZOOM = 32;

/** What is being looked at. Both panes draw from this one state, which keeps them in step. */
export class ViewState {
  normal: number;
  /** The plane's index along each axis. */
  readonly position: number[];
  layout: Layout = "side";
  tool: Tool = "window";
  showsMetal = false;
  level = WINDOWS.soft[0];
  width = WINDOWS.soft[1];
  /** Where the wipe is, from 0 to 1. */
  wipe = 0.5;
  zoom = 1;
  center: Point = [0, 0];
  cursor: Point | undefined;
  circle: { center: Point; radiusMm: number } | undefined;

  constructor(readonly grid: Grid) {
    const { slices } = grid.comparison;
    this.normal = grid.sliceAxis;
    this.position = grid.size.map((count) => count >> 1);
    const most = slices.reduce(
      (best, slice) => (slice.change > best.change ? slice : best),
      slices[slices.length >> 1],
    );
    this.slice = slices.indexOf(most);
  }

  /** The index among the stored slices. */
  get slice(): number {
    return this.grid.storedIndex(this.grid.sliceAxis, this.position[this.grid.sliceAxis]);
  }

  set slice(index: number) {
    const { sliceAxis, size } = this.grid;
    this.position[sliceAxis] = this.grid.storedIndex(sliceAxis, clamp(index, 0, size[sliceAxis] - 1));
  }

  get plane(): PlaneName {
    return (Object.keys(PLANES) as PlaneName[]).find((name) => PLANES[name] === this.normal) as PlaneName;
  }

  /** Planes across the slices need all of them, and more than one. */
  allows(plane: PlaneName): boolean {
    const { slices } = this.grid.comparison;
    const areNeighbours = slices[slices.length - 1].number - slices[0].number === slices.length - 1;
    return PLANES[plane] === this.grid.sliceAxis || (slices.length > 1 && areNeighbours);
  }

  /** The new plane passes through the cursor, if that is on the image. */
  turnTo(plane: PlaneName): void {
    if (!this.allows(plane) || plane === this.plane) return;
    const voxel = this.cursor && this.voxelAt(this.cursor);
    if (voxel) for (const [i, axis] of axesIn(this.normal).entries()) this.position[axis] = voxel[i];
    Object.assign(this, { normal: PLANES[plane], zoom: 1, center: [0, 0], cursor: undefined, circle: undefined });
  }

  step(count: number): void {
    const { grid, normal, position } = this;
    position[normal] = grid.storedIndex(
      normal,
      clamp(grid.storedIndex(normal, position[normal]) + count, 0, grid.size[normal] - 1),
    );
  }

  /** `fixed` stays where it is on the screen. */
  zoomBy(factor: number, fixed = this.center): void {
    const zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    this.center = this.center.map((mm, i) =>
      zoom === 1 ? 0 : fixed[i] + ((mm - fixed[i]) * this.zoom) / zoom,
    ) as Point;
    this.zoom = zoom;
  }

  get window(): WindowName | undefined {
    return (Object.keys(WINDOWS) as WindowName[]).find((name) => `${WINDOWS[name]}` === `${[this.level, this.width]}`);
  }

  setWindow([level, width]: number[]): void {
    [this.level, this.width] = [level, Math.max(width, 1e-6)];
  }

  voxelAt(point: Point): number[] | undefined {
    const { size, spacingMm } = this.grid;
    const axes = axesIn(this.normal);
    const voxel = axes.map((axis, i) => Math.floor(point[i] / spacingMm[axis] + size[axis] / 2));
    return voxel.every((index, i) => index >= 0 && index < size[axes[i]]) ? voxel : undefined;
  }
}
