import { Niivue, NVImage, SLICE_TYPE } from "@niivue/niivue";
import { make } from "./dom.ts";
import { axesIn } from "./grid.ts";
import type { Point, ViewState } from "./state.ts";

const RGBA32 = 2304;
/** For each plane, the directions at the left, the right, the top and the bottom. */
const DIRECTIONS = ["APSI", "RLSI", "RLAP"];

export interface Picture {
  name: string;
  values: Float32Array;
  range: [black: number, white: number];
  metal?: Float32Array;
}

/**
 * One NiiVue canvas. It is given only the plane on show, as a volume one voxel thick, so that a long series costs the
 * GPU no more than a short one, and a new window is not applied to every slice. NiiVue is quickest with a plane that is
 * axial and in colour already, so each is handed over as such, and labelled here.
 */
export class Pane {
  private readonly canvas = make("canvas");
  private readonly caption = make("figcaption");
  private readonly labels = ["left", "right", "top", "bottom"].map((side) =>
    make("span", { className: `direction ${side}` }),
  );
  private readonly ring = make("div", { className: "ring", hidden: true });
  private readonly mark = make("div", { className: "mark", hidden: true });
  readonly element = make(
    "figure",
    {},
    make("div", { className: "canvas" }, this.canvas),
    this.ring,
    this.mark,
    this.caption,
    ...this.labels,
  );
  private readonly niivue = new Niivue({
    interactive: false,
    dragAndDropEnabled: false,
    isRadiologicalConvention: true,
    sliceType: SLICE_TYPE.AXIAL,
    isOrientationTextVisible: false,
    crosshairWidth: 0,
    loadingText: "",
    logLevel: "error",
  });
  private shape = "";
  private shown: Picture | undefined;

  async attach(): Promise<void> {
    await this.niivue.attachToCanvas(this.canvas, false).catch((cause) => {
      throw new Error("This page needs WebGL 2, which this browser has turned off or lacks.", { cause });
    });
  }

  async draw(state: ViewState, picture: Picture): Promise<void> {
    const { niivue, shown } = this;
    const { grid, normal, zoom, center } = state;
    const [size, spacingMm] = [grid.size, grid.spacingMm].map((all) => [...axesIn(normal).map((axis) => all[axis]), 1]);
    if (this.shape !== `${size} ${spacingMm}`) {
      const image = await slab(size, spacingMm);
      Object.assign(niivue, { back: image, volumes: [image] });
      this.shape = `${size} ${spacingMm}`;
    }
    niivue.scene.pan2Dxyzmm = [-center[0] * zoom, -center[1] * zoom, 0, zoom];
    for (const [i, label] of this.labels.entries()) label.textContent = DIRECTIONS[normal][i];

    const { values, range, metal } = picture;
    if (shown?.values === values && shown.metal === metal && `${shown.range}` === `${range}`) niivue.drawScene();
    else {
      niivue.volumes[0].img = coloured(picture);
      niivue.updateGLVolume();
    }
    this.shown = picture;
    this.caption.textContent = picture.name;
  }

  /** Draws the cursor and the circle. */
  annotate(state: ViewState): void {
    const place = (element: HTMLElement, point: Point | undefined, radiusMm = 0) => {
      element.hidden = !point;
      if (!point) return;
      const scale = this.pixelsPerMm(state);
      const [x, y] = point.map((mm, i) => (state.center[i] - mm) * scale);
      Object.assign(element.style, { left: `calc(50% + ${x}px)`, top: `calc(50% + ${y}px)` });
      if (radiusMm) element.style.width = element.style.height = `${2 * radiusMm * scale}px`;
    };
    place(this.mark, state.cursor);
    place(this.ring, state.circle?.center, state.circle?.radiusMm);
  }

  /** In the radiological convention the patient's right and front are to the left, and the front and head above. */
  pointAt(state: ViewState, { clientX, clientY }: MouseEvent): Point {
    const { left, top, width, height } = this.element.getBoundingClientRect();
    const offsets = [clientX - left - width / 2, clientY - top - height / 2];
    return offsets.map((pixels, i) => state.center[i] - pixels / this.pixelsPerMm(state)) as Point;
  }

  private pixelsPerMm({ grid, normal, zoom }: ViewState): number {
    const [wide, high] = axesIn(normal).map((axis) => grid.size[axis] * grid.spacingMm[axis]);
    return zoom * Math.min(this.canvas.clientWidth / wide, this.canvas.clientHeight / high);
  }
}

/** An empty volume around the origin. */
async function slab(size: number[], spacingMm: number[]): Promise<NVImage> {
  const rows = size.map((count, axis) => [0, 0, 0, (-(count - 1) / 2) * spacingMm[axis]].with(axis, spacingMm[axis]));
  const voxels = new Uint8Array(4 * size[0] * size[1] * size[2]);
  const file = NVImage.createNiftiArray(size, spacingMm, [...rows.flat(), 0, 0, 0, 1], RGBA32, voxels);
  return NVImage.loadFromUrl({ url: file.buffer as ArrayBuffer, name: "plane.nii" });
}

/** Grey, and red on the metal. */
function coloured({ values, range: [black, white], metal }: Picture): Uint8Array {
  const pixels = new Uint8ClampedArray(4 * values.length).fill(255);
  const gain = 255 / (white - black);
  for (let i = 0; i < values.length; i++) {
    const grey = (values[i] - black) * gain;
    if (metal?.[i]) pixels[4 * i + 1] = pixels[4 * i + 2] = 70;
    else pixels[4 * i] = pixels[4 * i + 1] = pixels[4 * i + 2] = grey;
  }
  return new Uint8Array(pixels.buffer);
}
