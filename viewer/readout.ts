import { make, section, terms } from "./dom.ts";
import { axesIn } from "./grid.ts";
import type { ViewState } from "./state.ts";

const format = (value: number) =>
  Math.abs(value) < 0.95 && value !== 0 ? value.toPrecision(2) : `${Number(value.toFixed(1))}`;

/** The values of each scan under the cursor, and in the circle. */
export class Readout {
  private readonly cursor = make("dl", { id: "cursor", className: "figures" });
  private readonly circle = make("dl", { id: "circle", className: "figures" });
  private readonly hint = make("p", { className: "hint" }, "Drag with Circle, or press O.");
  readonly elements = [
    section("Under the cursor, HU", this.cursor),
    section("In the circle, HU", this.circle, this.hint),
  ];

  draw(state: ViewState, planes: Record<string, Float32Array>): void {
    const { grid, normal, cursor, circle } = state;
    const axes = axesIn(normal);
    const [width, height] = axes.map((axis) => grid.size[axis]);
    const each = (text: (values: Float32Array) => string) =>
      terms(Object.fromEntries(Object.entries(planes).map(([name, values]) => [name, text(values)])));
    const voxel = cursor && state.voxelAt(cursor);
    this.cursor.replaceChildren(...each((values) => (voxel ? format(values[voxel[1] * width + voxel[0]]) : "–")));

    const inside: number[] = [];
    const [xMm, yMm] = axes.map((axis) => grid.spacingMm[axis]);
    for (let y = 0; circle && y < height; y++) {
      const reach = Math.sqrt(circle.radiusMm ** 2 - ((y + 0.5 - height / 2) * yMm - circle.center[1]) ** 2);
      const [from, to] = [-reach, reach].map((mm) => (circle.center[0] + mm) / xMm + width / 2 - 0.5);
      for (let x = Math.max(0, Math.ceil(from)); x <= Math.min(width - 1, to); x++) inside.push(y * width + x);
    }
    this.hint.hidden = inside.length > 0;
    this.circle.replaceChildren();
    if (!circle || inside.length === 0) return;
    const spread = (values: Float32Array) => {
      const mean = inside.reduce((sum, i) => sum + values[i], 0) / inside.length;
      const squares = inside.reduce((sum, i) => sum + (values[i] - mean) ** 2, 0);
      return `${format(mean)} ± ${format(Math.sqrt(squares / Math.max(1, inside.length - 1)))}`;
    };
    this.circle.append(...each(spread), ...terms({ Size: `⌀ ${format(2 * circle.radiusMm)} mm, ${inside.length} px` }));
  }
}
