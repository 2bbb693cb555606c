// The page for scans that come with it: from `destreak view`, or inside a saved page.

import { decodeComparison } from "../src/evaluation/comparison.ts";
import { banner, make, orSayWhy } from "./dom.ts";
import { Viewer } from "./viewer.ts";

async function slices(): Promise<ArrayBuffer> {
  const saved = document.getElementById("slices")?.textContent;
  const response = await fetch(saved ? `data:application/gzip;base64,${saved}` : "slices").catch(() => undefined);
  if (!response?.ok) throw new Error("The scans could not be loaded. Is destreak view still running?");
  return (saved ? new Response(response.body?.pipeThrough(new DecompressionStream("gzip"))) : response).arrayBuffer();
}

await orSayWhy(async () => {
  const loading = slices();
  document.body.replaceChildren(banner(), make("p", { className: "alone" }, "Loading the scans…"));
  const comparison = decodeComparison(await loading);
  const viewer = new Viewer();
  document.body.replaceChildren(viewer.element);
  await viewer.show(comparison);
});
