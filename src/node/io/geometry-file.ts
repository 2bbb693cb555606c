import JSON5 from "json5";
import { type Geometry, parseGeometry } from "../../tomography/geometry.ts";
import { readAs } from "./files.ts";

/** Takes what people type: comments, trailing commas, bare keys, capitals, and numbers in quotes. */
export function readGeometry(path: string): Promise<Geometry> {
  return readAs(path, (bytes) => parseGeometry(JSON5.parse(new TextDecoder().decode(bytes), asMeant)));
}

function asMeant(_key: string, value: unknown): unknown {
  if (typeof value !== "string") return value;
  const text = value.trim().toLowerCase();
  return text !== "" && Number.isFinite(Number(text)) ? Number(text) : text;
}
