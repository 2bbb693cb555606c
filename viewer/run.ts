// The page that follows a training run.

import { banner, make, section } from "./dom.ts";

interface Entry {
  step: number;
  validation?: { psnrDb: number; inputPsnrDb: number };
  [term: string]: unknown;
}
type Line = [step: number, value: number][];

const POLL_MS = 2000;
const CHART = { width: 420, height: 190, left: 52, bottom: 22, margin: 10 };
const COLOURS = ["#8cc4f2", "#6b7682"];

function chart(title: string, lines: Line[]): HTMLElement {
  const { width, height, left, bottom, margin } = CHART;
  const [last] = lines[0].slice(-1);
  const caption = `${title}: ${last[1].toPrecision(4)}`;
  const canvas = make("canvas", { width: 2 * width, height: 2 * height, role: "img", ariaLabel: caption });
  const context = canvas.getContext("2d") as CanvasRenderingContext2D;
  const values = lines
    .flat()
    .map(([, value]) => value)
    .sort((a, b) => a - b);
  // A loss starts high, which would flatten the rest.
  const [low, high] = [values[0], values[Math.ceil(0.98 * (values.length - 1))]];
  const x = (step: number) => left + ((width - left - margin) * step) / (last[0] || 1);
  const y = (value: number) => margin + (height - bottom - margin) * (1 - (value - low) / (high - low || 1));
  context.scale(2, 2);
  Object.assign(context, { font: "11px system-ui", fillStyle: "#8b96a2", textAlign: "right", textBaseline: "middle" });
  for (const value of new Set([low, (low + high) / 2, high])) {
    context.fillText(Math.abs(value) < 0.01 ? value.toExponential(1) : value.toPrecision(3), left - 6, y(value));
    context.fillRect(left, y(value), width - left - margin, 0.2);
  }
  context.fillText(`step ${last[0]}`, width - margin, height - 8);
  for (const [i, line] of lines.entries()) {
    Object.assign(context, {
      strokeStyle: COLOURS[i],
      lineWidth: line.length > 1 ? 1.5 : 5,
      lineCap: "round",
    }).beginPath();
    for (const [step, value] of [line[0], ...line]) context.lineTo(x(step), y(value));
    context.stroke();
  }
  return section(caption, canvas);
}

function chartsOf(log: Entry[]): HTMLElement[] {
  const line = (read: (entry: Entry) => unknown): Line =>
    log.flatMap((entry): Line => (Number.isFinite(read(entry)) ? [[entry.step, read(entry) as number]] : []));
  const names = new Set(log.flatMap(Object.keys).filter((name) => name !== "step" && name !== "seconds"));
  const validation = [line(({ validation }) => validation?.psnrDb), line(({ validation }) => validation?.inputPsnrDb)];
  const all: [string, Line[]][] = [
    ["Validation PSNR, over the input's in grey", validation],
    ...[...names].map((name): [string, Line[]] => [name, [line((entry) => entry[name])]]),
  ];
  return all
    .filter(([, lines]) => lines.every(({ length }) => length > 0))
    .map(([title, lines]) => chart(title, lines));
}

const status = make("p", { role: "status", className: "hint" });
const charts = make("div", { className: "charts" });
const picture = make("img", { alt: "The input, the output and the truth of two validation slices" });
const caption = make("p", { className: "hint" });
const slider = make("input", { type: "range", min: "0", max: "0", ariaLabel: "Preview" });
const preview = section("Input, output and truth", slider, caption, picture);
let previews: string[] = [];
let shown = "";

function showPreview(): void {
  const name = previews[slider.valueAsNumber];
  preview.hidden = !name;
  if (!name || picture.getAttribute("src") === name) return;
  [picture.src, caption.textContent] = [name, `At step ${Number(name.replace(/\D/g, ""))}`];
}

async function poll(): Promise<void> {
  try {
    const text = await (await fetch("run.json")).text();
    const run: { log: Entry[]; previews: string[] } = JSON.parse(text);
    const last = run.log.at(-1);
    status.textContent = last
      ? `Step ${last.step}, after ${(Number(last.seconds) / 60).toFixed(1)} minutes`
      : "Starting…";
    if (text !== shown) charts.replaceChildren(...chartsOf(run.log));
    const followsNewest = slider.value === slider.max;
    [shown, previews, slider.max] = [text, run.previews, `${Math.max(0, run.previews.length - 1)}`];
    if (followsNewest) slider.value = slider.max;
    showPreview();
  } catch {
    status.textContent = "destreak view has stopped, so this no longer follows the run.";
  }
  setTimeout(poll, POLL_MS);
}

slider.oninput = showPreview;
document.body.replaceChildren(banner(status), make("div", { className: "run" }, charts, preview));
await poll();
