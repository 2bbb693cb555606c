import type { Comparison } from "../src/evaluation/comparison.ts";
import { clamp, mapValues } from "../src/volume/image.ts";
import { banner, button, choice, make, section, terms } from "./dom.ts";
import { followKeys, followPointer, KEY_HELP, nextMostChanged, type Update } from "./gestures.ts";
import { Grid } from "./grid.ts";
import { Pane } from "./pane.ts";
import { Readout } from "./readout.ts";
import { ViewState, WINDOWS } from "./state.ts";
import { Strip } from "./strip.ts";

const DIFFERENCE = "Difference";

/** The whole comparing page. `panels` go at the top of its side bar. */
export class Viewer {
  private state: ViewState | undefined;
  private planes = {
    key: "",
    values: {} as Record<string, Float32Array>,
    metal: undefined as Float32Array | undefined,
  };
  private drawing: "idle" | "due" | "busy" | "busy and due" = "idle";
  private attached: Promise<unknown> | undefined;

  private readonly update: Update = (change) => {
    if (!this.state) return;
    change(this.state);
    this.redraw();
  };
  private readonly panes = [new Pane(), new Pane()];
  private readonly strip = new Strip((slice) => this.update((state) => Object.assign(state, { slice })));
  private readonly readout = new Readout();
  private readonly facts = make("dl", { id: "facts" });
  private readonly status = make("p", { className: "status" });
  private readonly handle = make("div", { className: "handle" });
  private readonly stage = make("main", {}, ...this.panes.map(({ element }) => element), this.handle, this.status);
  private readonly metal = button("Metal", () =>
    this.update((state) => Object.assign(state, { showsMetal: !state.showsMetal })),
  );
  private readonly next = button("Next most-changed", () => this.update(nextMostChanged));
  private readonly choices = {
    plane: choice("Plane", { axial: "Axial", coronal: "Coronal", sagittal: "Sagittal" }, (plane) =>
      this.update((state) => state.turnTo(plane)),
    ),
    layout: choice("Layout", { side: "Both", wipe: "Wipe", difference: DIFFERENCE }, (layout) =>
      this.update((state) => Object.assign(state, { layout })),
    ),
    window: choice("Window", { soft: "Soft tissue", bone: "Bone", lung: "Lung", dental: "Dental" }, (name) =>
      this.update((state) => state.setWindow(WINDOWS[name])),
    ),
    tool: choice("Dragging", { window: "Window", pan: "Pan", circle: "Circle" }, (tool) =>
      this.update((state) => Object.assign(state, { tool })),
    ),
  };
  readonly element: HTMLElement;

  constructor(...panels: HTMLElement[]) {
    const { plane, layout, window, tool } = this.choices;
    const keys = make(
      "details",
      {},
      make("summary", {}, "Keys"),
      make("dl", { className: "figures" }, ...terms(KEY_HELP)),
    );
    this.strip.element.append(this.next);
    this.element = make(
      "div",
      { className: "viewer" },
      banner(make("nav", {}, plane.element, layout.element, this.metal, window.element, tool.element)),
      this.stage,
      make("aside", {}, ...panels, ...this.readout.elements, section("Scan", this.facts), keys),
      this.strip.element,
    );
    for (const pane of this.panes) followPointer(pane, this.update);
    followKeys(this.update);
    this.handle.onpointerdown = (event) => this.handle.setPointerCapture(event.pointerId);
    this.handle.onpointermove = ({ pointerId, clientX }) => {
      if (!this.handle.hasPointerCapture(pointerId)) return;
      const { left, width } = this.stage.getBoundingClientRect();
      this.update((state) => Object.assign(state, { wipe: clamp((clientX - left) / width, 0, 1) }));
    };
    new ResizeObserver(() => this.redraw()).observe(this.panes[0].element);
  }

  /** Its element must be in the page. With `keepView`, the window and the zoom stay. */
  async show(comparison: Comparison, keepView = false): Promise<void> {
    this.attached ??= Promise.all(this.panes.map((pane) => pane.attach()));
    await this.attached;
    const state = new ViewState(new Grid(comparison));
    if (keepView && this.state) {
      const { level, width, zoom, center, normal, circle } = this.state;
      Object.assign(state, { level, width, zoom, center, normal, circle });
    } else fitWindow(state);
    [this.state, this.planes.key] = [state, ""];

    const { columns, rows, totalSlices, slices, names, facts } = comparison;
    const which = names.length > 1 ? "that differ most" : "in the middle";
    this.facts.replaceChildren(
      ...terms({
        ...facts,
        Size: `${columns} × ${rows} × ${totalSlices}`,
        ...(slices.length < totalSlices && { "This page holds": `only the ${slices.length} slices ${which}` }),
      }),
    );
    await this.draw(state);
  }

  /** Draws once a frame at most, whatever happened since, so that input never queues up behind the pictures. */
  private redraw(): void {
    if (this.drawing !== "idle") {
      if (this.drawing === "busy") this.drawing = "busy and due";
      return;
    }
    this.drawing = "due";
    requestAnimationFrame(async () => {
      this.drawing = "busy";
      if (this.state) await this.draw(this.state);
      const isDue = this.drawing !== "busy";
      this.drawing = "idle";
      if (isDue) this.redraw();
    });
  }

  private async draw(state: ViewState): Promise<void> {
    const { grid, normal, position, level, width, showsMetal } = state;
    const { names, slices } = grid.comparison;
    const layout = names.length > 1 ? state.layout : "single";
    const key = `${normal} ${position[normal]} ${showsMetal}`;
    if (key !== this.planes.key) {
      const planeOf = (layer: number | "metal") => grid.plane(layer, normal, position[normal]);
      const [first, second] = names.map((_, layer) => planeOf(layer));
      const others = second && { [names[1]]: second, [DIFFERENCE]: mapValues(first, (hu, i) => hu - second[i]) };
      this.planes = { key, values: { [names[0]]: first, ...others }, metal: showsMetal ? planeOf("metal") : undefined };
    }
    const { values, metal } = this.planes;

    this.stage.className = `${layout} ${state.tool}`;
    this.stage.style.setProperty("--wipe", `${100 * state.wipe}%`);
    const shown = layout === "difference" ? [names[1], DIFFERENCE] : names;
    for (const [i, name] of shown.entries()) {
      const middle = name === DIFFERENCE ? 0 : level;
      const label = name === DIFFERENCE ? `${names[0]} − ${names[1].toLowerCase()}` : name;
      await this.panes[i].draw(state, {
        name: label,
        values: values[name],
        metal,
        range: [middle - width / 2, middle + width / 2],
      });
      this.panes[i].annotate(state);
    }
    const round = (hu: number) => (width < 10 ? hu.toPrecision(2) : Math.round(hu));
    const place =
      normal === grid.sliceAxis ? "" : ` ${grid.storedIndex(normal, position[normal]) + 1} of ${grid.size[normal]}`;
    this.status.textContent = `${state.plane}${place} · level ${round(level)}, width ${round(width)} · zoom ${state.zoom.toFixed(1)}`;
    this.readout.draw(state, values);
    this.strip.draw(state);
    this.choices.plane.show(state.plane, (plane) => state.allows(plane));
    this.choices.layout.show(layout === "single" ? undefined : layout, () => layout !== "single");
    this.choices.window.show(state.window);
    this.choices.tool.show(state.tool);
    Object.assign(this.metal, {
      ariaPressed: `${showsMetal}`,
      disabled: slices.every(({ metalPixels }) => metalPixels.length === 0),
    });
    this.next.hidden = slices.every(({ change }) => change === 0);
  }
}

/** A scan that is not in HU would be all one shade in a preset. */
function fitWindow(state: ViewState): void {
  const values = state.grid.plane(0, state.normal, state.position[state.normal]).sort();
  const [low, high] = [0.01, 0.99].map((share) => values[Math.floor(share * values.length)]);
  if (high > low && (high - low < 50 || (low >= -20 && high > 600))) state.setWindow([(low + high) / 2, high - low]);
}
