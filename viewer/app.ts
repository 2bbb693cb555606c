// The page that opens and cleans scans by itself.

import * as destreak from "../src/browser/index.ts";
import { changeFacts } from "../src/evaluation/change.ts";
import { ComparisonBuilder } from "../src/evaluation/comparison.ts";
import { banner, button, make, section } from "./dom.ts";
import { onDrop } from "./dropping.ts";
import { Viewer } from "./viewer.ts";

type Kind = "metal" | "sparse";
type Controls = { signal: AbortSignal; onProgress(progress: destreak.Progress): void };

let scan: destreak.BrowserVolume | undefined;
let job: AbortController | undefined;

const message = make("p", { role: "alert", className: "error" });
const series = make("div", { className: "actions" });
const [bar, task] = [make("progress"), make("span")];
const working = make(
  "div",
  { className: "working", role: "status", hidden: true },
  task,
  bar,
  button("Cancel", () => job?.abort()),
);
const notices = make("div", { className: "notices" }, working, message, series);
const downloads = make("div", { className: "actions" });

/** One job at a time. What goes wrong is said in the page, which keeps what it showed. */
async function run(name: string, work: (controls: Controls) => Promise<void>): Promise<void> {
  job?.abort();
  const own = new AbortController();
  job = own;
  [message.textContent, task.textContent, working.hidden] = ["", `${name}…`, false];
  series.replaceChildren();
  bar.removeAttribute("value");
  const onProgress = ({ done, total }: destreak.Progress) => {
    if (job !== own) return;
    task.textContent = `${name}: ${done} of ${total} slices`;
    if (done > 0) bar.value = done / total;
  };
  try {
    await work({ signal: own.signal, onProgress });
  } catch (error) {
    if (!own.signal.aborted) message.textContent = (error as Error).message;
  }
  if (job === own) working.hidden = true;
}

async function show(volume: destreak.BrowserVolume, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  const builder = new ComparisonBuilder(volume);
  for (const values of volume.slices) builder.add(values);
  scan = volume;
  downloads.replaceChildren();
  panel.append(notices);
  if (!viewer.element.isConnected) document.body.replaceChildren(viewer.element);
  await viewer.show(builder.finish(["Scan"], {}));
}

function open(chosen: File[] | Promise<File[]>, uid?: string): Promise<void> {
  return run("Reading", async (controls) => {
    const files = await chosen;
    const found = uid === undefined && files.length > 1 ? await destreak.listSeries(files, controls.signal) : [];
    if (found.length < 2) return show(await destreak.readScan(files, { ...controls, series: uid }), controls.signal);
    const buttons = found.map((one) => button(`Series ${one.number}, ${one.files} files`, () => open(files, one.uid)));
    series.replaceChildren(make("p", {}, "Which series?"), ...buttons);
  });
}

function clean(kind: Kind): Promise<void> {
  return run("Cleaning", async (controls) => {
    const before = scan as destreak.BrowserVolume;
    const warnings: string[] = [];
    const result = await (kind === "metal" ? destreak.metal : destreak.sparse)(before, {
      ...controls,
      onWarning: (message) => warnings.push(message),
    });
    const { volume, masks, uncertainty, device } = result;
    const builder = new ComparisonBuilder(before);
    for (const [i, values] of before.slices.entries()) builder.add(values, volume.slices[i], masks[i]);
    const facts = {
      ...changeFacts(volume.action ?? kind, result),
      ...(warnings.length > 0 && { Note: warnings.join(" ") }),
      "Ran on": device === "wasm" ? "WebAssembly" : "WebGPU",
    };
    await viewer.show(builder.finish(["Before", "After"], facts), true);
    downloads.replaceChildren(
      button("Save DICOM", () => save("cleaned.zip", () => destreak.toDicomZip(volume))),
      button("Save NIfTI", () => save("cleaned.nii.gz", () => destreak.toNifti(volume))),
    );
    if (uncertainty) {
      downloads.append(
        button("Save uncertainty", () => save("uncertainty.nii.gz", () => destreak.toNifti(uncertainty))),
      );
    }
  });
}

let savedUrl = "";

function save(download: string, write: () => Promise<Blob>): Promise<void> {
  return run("Saving", async ({ signal }) => {
    const file = await write();
    signal.throwIfAborted();
    URL.revokeObjectURL(savedUrl);
    savedUrl = URL.createObjectURL(file);
    make("a", { href: savedUrl, download }).click();
  });
}

function picker(label: string, isFolder: boolean, className?: string): HTMLElement[] {
  const input = make("input", { type: "file", hidden: true, multiple: true, webkitdirectory: isFolder });
  input.onchange = () => {
    if (input.files?.length) open([...input.files]);
    input.value = "";
  };
  return [button(label, () => input.click(), className), input];
}

const tryPhantom = (kind: Kind) => () =>
  run("Scanning the phantom", async ({ signal }) => show(await destreak.phantom(kind, signal), signal));

const actions = (...children: HTMLElement[]) => make("div", { className: "actions" }, ...children);
const panel = section(
  "Clean",
  actions(
    button("Metal streaks", () => clean("metal"), "primary"),
    button("Sparse views", () => clean("sparse"), "primary"),
  ),
  downloads,
  actions(...picker("Open folder", true), ...picker("Open files", false)),
);
const viewer = new Viewer(panel);

document.body.replaceChildren(
  banner(),
  make(
    "div",
    { className: "welcome" },
    make("h2", {}, "Remove streaks from a CT scan"),
    make(
      "p",
      {},
      "Drop a DICOM folder or a NIfTI file here. It is cleaned in this tab, and no byte of it leaves this machine.",
    ),
    actions(...picker("Open folder", true, "primary"), ...picker("Open files", false, "primary")),
    make("p", {}, "Or try a phantom:"),
    actions(button("Jaw with fillings", tryPhantom("metal")), button("Jaw from few views", tryPhantom("sparse"))),
    notices,
  ),
);
onDrop(open);
