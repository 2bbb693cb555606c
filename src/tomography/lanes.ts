import { directionsOf, type Geometry } from "./geometry.ts";
import { type Pose, symmetryOf } from "./symmetry.ts";
import { Workspace } from "./workspace.ts";

/** The most slices that the kernels work on at once. */
export const LANES = 16;
/** Fewer lanes are used where all of them would need more memory than this. */
const MAX_FLOATS = 2 ** 27;

/** Cell (row, column) of a lane is `values[rowStart(row) + column * columnStep]`. An unused view has no start. */
interface Plane {
  values: Float32Array;
  rowStart(row: number): number | undefined;
  columnStep: number;
}

/** Interleaved planes in the kernels' memory, with a margin of cells around them. */
export class Cells {
  readonly address: number;
  readonly width: number;
  private readonly count: number;

  constructor(
    private readonly workspace: Workspace,
    private readonly lanes: number,
    private readonly rows: number,
    private readonly columns: number,
    private readonly rowMargin = 0,
    private readonly columnMargin = rowMargin,
  ) {
    this.width = columns + 2 * columnMargin;
    this.count = (rows + 2 * rowMargin) * this.width * lanes;
    this.address = workspace.allocate(this.count);
  }

  load(planes: Plane[]): void {
    this.move(planes);
  }

  fill(value: number): void {
    this.workspace.floats(this.address, this.count).fill(value);
  }

  addTo(planes: Plane[], factor: number): void {
    this.move(planes, factor);
  }

  /** Into the cells, or out of them if there is a `factor`. */
  private move(planes: Plane[], factor?: number): void {
    const { workspace, lanes, rows, columns, width } = this;
    const isOut = factor !== undefined;
    for (let first = 0; first < planes.length; first += 4) {
      workspace.briefly(() => {
        const four = planes.slice(first, first + 4);
        const copies = new Map([...new Set(four.map(({ values }) => values))].map((all) => [all, workspace.put(all)]));
        // Unused lanes and rows go to a blank row, which can be walked either way.
        const starts = new Int32Array(4 * rows).fill(workspace.allocate(2 * columns) + 4 * columns);
        const steps = new Int32Array(4);
        for (const [lane, { values, rowStart, columnStep }] of four.entries()) {
          const copy = copies.get(values) as number;
          steps[lane] = 4 * columnStep;
          for (let row = 0; row < rows; row++) {
            const start = rowStart(row);
            if (start !== undefined) starts[4 * row + lane] = copy + 4 * start;
          }
        }
        const cells = this.address + 4 * ((this.rowMargin * width + this.columnMargin) * lanes + first);
        const tables = [workspace.put(starts), workspace.put(steps)];
        workspace.kernels.moveLanes(Number(isOut), factor ?? 1, cells, 4 * lanes, width, rows, columns, ...tables);
        if (isOut) for (const [values, copy] of copies) values.set(workspace.floats(copy, values.length));
      });
    }
  }
}

/** One call of the kernels. */
export interface Pass {
  workspace: Workspace;
  lanes: number;
  /** The address of (cos, sin) for each of `viewCount` views. */
  views: number;
  viewCount: number;
  images: Plane[];
  sinograms: Plane[];
}

/** Deals a stack into passes, with a lane for each pose of each slice. */
export function* passes(
  geometry: Geometry,
  images: Float32Array[],
  sinograms: Float32Array[],
  { angles, poses } = symmetryOf(geometry),
): Generator<Pass> {
  const { size } = geometry.image;
  const { bins } = geometry.detector;
  const directions = directionsOf(angles);
  const all = images.flatMap((_, slice) => poses.map((pose) => ({ slice, pose })));

  const most = [LANES, 8].find((lanes) => lanes * (size * size + angles.length * bins) <= MAX_FLOATS) ?? 4;
  for (let first = 0; first < all.length; first += most) {
    const used = all.slice(first, first + most);
    const workspace = new Workspace();
    yield {
      workspace,
      lanes: [4, 8].find((lanes) => lanes >= used.length) ?? LANES,
      views: workspace.put(directions),
      viewCount: angles.length,
      images: used.map(({ slice, pose }) => posedImage(images[slice], size, pose)),
      sinograms: used.map(({ slice, pose }) => posedSinogram(sinograms[slice], bins, pose)),
    };
  }
}

function posedImage(values: Float32Array, size: number, { quarterTurns, mirrored }: Pose): Plane {
  const [start, ...steps] = [
    [0, size, 1],
    [size - 1, -1, size],
    [size * size - 1, -size, -1],
    [size * (size - 1), 1, -size],
  ][quarterTurns];
  const [rowStep, columnStep] = mirrored ? steps.reverse() : steps;
  return { values, rowStart: (row) => start + row * rowStep, columnStep };
}

function posedSinogram(values: Float32Array, bins: number, { views, reversed }: Pose): Plane {
  const rowStart = (row: number) => {
    const view = views[row];
    return view === undefined ? undefined : view * bins + (reversed ? bins - 1 : 0);
  };
  return { values, rowStart, columnStep: reversed ? -1 : 1 };
}
