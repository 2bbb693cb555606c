import { make } from "./dom.ts";
import type { ViewState } from "./state.ts";

/** A bar for each slice, as high as its change, under a slider that jumps to it. */
export class Strip {
  private readonly canvas = make("canvas");
  private readonly slider = make("input", { type: "range", min: "0", step: "1", ariaLabel: "Slice" });
  private readonly label = make("p");
  readonly element = make("footer", {}, this.label, make("div", { className: "bars" }, this.canvas, this.slider));

  constructor(jump: (slice: number) => void) {
    this.slider.oninput = () => jump(this.slider.valueAsNumber);
    // A slider's ends are half a bar in, so a click is read from the bars themselves.
    this.canvas.onpointerdown = this.canvas.onpointermove = (event) => {
      if (event.buttons !== 1) return;
      this.canvas.setPointerCapture(event.pointerId);
      jump(Math.floor((event.offsetX / this.canvas.clientWidth) * (Number(this.slider.max) + 1)));
    };
  }

  draw({ grid, slice }: ViewState): void {
    const { slices, totalSlices, names } = grid.comparison;
    const { number, change } = slices[slice];
    const text = `Slice ${number} of ${totalSlices}${names.length < 2 ? "" : change > 0 ? `: ${change.toFixed(1)} HU RMS apart` : ": identical"}`;
    this.label.textContent = text;
    Object.assign(this.slider, { max: `${slices.length - 1}`, value: `${slice}`, ariaValueText: text });

    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((pixels) =>
      Math.round(pixels * devicePixelRatio),
    );
    const context = Object.assign(canvas, { width, height }).getContext("2d") as CanvasRenderingContext2D;
    const most = Math.max(...slices.map(({ change }) => change)) || 1;
    const pitch = width / slices.length;
    const bar = (index: number, share: number, colour: string) => {
      context.fillStyle = colour;
      context.fillRect(index * pitch, height * (1 - share), Math.max(1.5, pitch - (pitch > 5 ? 1 : 0)), height * share);
    };
    bar(slice, 1, "#2c3b4a");
    for (const [index, { change }] of slices.entries())
      if (change > 0) bar(index, 0.05 + (0.95 * change) / most, "#4f7391");
    bar(slice, 0.05 + (0.95 * change) / most, "#8cc4f2");
  }
}
