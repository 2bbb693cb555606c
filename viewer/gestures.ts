import { clamp } from "../src/volume/image.ts";
import type { Pane } from "./pane.ts";
import { type Point, type ViewState, WINDOWS } from "./state.ts";

/** Changes the state, and has it drawn. */
export type Update = (change: (state: ViewState) => void) => void;

const WHEEL_PIXELS_A_SLICE = 40;
const KEY_CIRCLE_MM = 5;

export const KEY_HELP = {
  "↑ ↓, wheel": "slices",
  "PgUp PgDn": "ten slices",
  N: "most-changed",
  "A C S": "planes",
  "B W D": "layouts",
  "← →": "move the wipe",
  "1 to 4": "windows",
  M: "metal",
  "+ − 0": "zoom",
  "Ctrl + wheel": "zoom",
  "Shift + arrows": "move the cursor",
  "O, [ ]": "circle, its size",
  "Shift + drag": "pan",
};

export function followPointer(pane: Pane, update: Update): void {
  const { element } = pane;
  let anchor: Point = [0, 0];
  let wheelPixels = 0;
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    update((state) => {
      anchor = pane.pointAt(state, event);
      if (state.tool === "circle" && event.buttons === 1 && !event.shiftKey) state.circle = undefined;
    });
  };
  element.onpointermove = (event) =>
    update((state) => {
      const point = pane.pointAt(state, event);
      state.cursor = point;
      if (!element.hasPointerCapture(event.pointerId)) return;
      if (event.buttons !== 1 || event.shiftKey || state.tool === "pan") {
        state.center = state.center.map((mm, i) => mm + anchor[i] - point[i]) as Point;
        state.cursor = anchor;
      } else if (state.tool === "circle") {
        state.circle = { center: anchor, radiusMm: Math.hypot(point[0] - anchor[0], point[1] - anchor[1]) };
      } else
        state.setWindow([state.level + (event.movementY * state.width) / 300, state.width * 1.005 ** event.movementX]);
    });
  element.onpointerleave = () => update((state) => Object.assign(state, { cursor: undefined }));
  element.oncontextmenu = (event) => event.preventDefault();
  element.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      if (event.ctrlKey || event.metaKey) {
        return update((state) => state.zoomBy(1.005 ** -clamp(event.deltaY, -50, 50), pane.pointAt(state, event)));
      }
      // A wheel's notch is one slice. A touchpad's many small steps add up to one.
      wheelPixels +=
        event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : event.deltaY * WHEEL_PIXELS_A_SLICE;
      if (Math.abs(wheelPixels) < WHEEL_PIXELS_A_SLICE) return;
      const direction = Math.sign(wheelPixels);
      wheelPixels = 0;
      update((state) => state.step(direction));
    },
    { passive: false },
  );
}

export function nextMostChanged(state: ViewState): void {
  const { slices } = state.grid.comparison;
  const ranked = [...slices.keys()]
    .filter((i) => slices[i].change > 0)
    .sort((a, b) => slices[b].change - slices[a].change);
  if (ranked.length > 0) state.slice = ranked[(ranked.indexOf(state.slice) + 1) % ranked.length];
}

const set = (changes: Partial<ViewState>) => (state: ViewState) => Object.assign(state, changes);
const moveWipe = (by: number) => (state: ViewState) => set({ wipe: clamp(state.wipe + by, 0, 1) })(state);
const moveCursor = (across: number, up: number) => (state: ViewState) => {
  const [x, y] = state.cursor ?? state.center;
  const stepMm = (4 * Math.min(...state.grid.spacingMm)) / Math.min(4, state.zoom);
  state.cursor = [x + across * stepMm, y + up * stepMm];
  if (state.zoom > 1) state.center = state.cursor;
};
const resizeCircle = (factor: number) => (state: ViewState) => {
  if (state.circle) state.circle.radiusMm *= factor;
};

const KEYS: Record<string, (state: ViewState) => unknown> = {
  arrowup: (state) => state.step(-1),
  arrowdown: (state) => state.step(1),
  pageup: (state) => state.step(-10),
  pagedown: (state) => state.step(10),
  home: (state) => state.step(-Infinity),
  end: (state) => state.step(Infinity),
  n: nextMostChanged,
  a: (state) => state.turnTo("axial"),
  c: (state) => state.turnTo("coronal"),
  s: (state) => state.turnTo("sagittal"),
  b: set({ layout: "side" }),
  w: set({ layout: "wipe" }),
  d: set({ layout: "difference" }),
  arrowleft: moveWipe(-0.04),
  arrowright: moveWipe(0.04),
  ...Object.fromEntries(
    Object.values(WINDOWS).map((window, i) => [i + 1, (state: ViewState) => state.setWindow(window)]),
  ),
  m: (state) => set({ showsMetal: !state.showsMetal })(state),
  "+": (state) => state.zoomBy(1.25, state.cursor),
  "=": (state) => state.zoomBy(1.25, state.cursor),
  "-": (state) => state.zoomBy(0.8, state.cursor),
  0: (state) => state.zoomBy(0),
  "shift arrowleft": moveCursor(1, 0),
  "shift arrowright": moveCursor(-1, 0),
  "shift arrowup": moveCursor(0, 1),
  "shift arrowdown": moveCursor(0, -1),
  o: (state) => set({ circle: { center: state.cursor ?? state.center, radiusMm: KEY_CIRCLE_MM } })(state),
  "[": resizeCircle(0.8),
  "]": resizeCircle(1.25),
  escape: set({ circle: undefined }),
};

export function followKeys(update: Update): void {
  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const action = (event.shiftKey && KEYS[`shift ${key}`]) || (Object.hasOwn(KEYS, key) && KEYS[key]);
    const isSliding = event.target instanceof HTMLInputElement && /^arrow(left|right)$/.test(key);
    if (!action || isSliding || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    update(action);
  });
}
