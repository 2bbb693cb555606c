import { appendFile, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { type Checkpoint, readCheckpoint } from "../training/checkpoint.ts";
import type { RunStore } from "../training/loop.ts";
import { InputError } from "../volume/errors.ts";
import { readAs, statOf, withFile } from "./io/files.ts";
import { writeWhole } from "./io/output.ts";

/** A training run's files. */
export class RunFolder implements RunStore {
  readonly modelPath: string;
  private readonly checkpointPath: string;
  private readonly logPath: string;

  constructor(private readonly path: string) {
    this.modelPath = join(path, "model.onnx");
    this.checkpointPath = join(path, "checkpoint.onnx");
    this.logPath = join(path, "log.jsonl");
  }

  /** Where the run stands, or undefined if the folder is new or empty. */
  async lastCheckpoint(): Promise<Checkpoint | undefined> {
    const names: string[] = await withFile(this.path, async () =>
      (await statOf(this.path)) ? readdir(this.path) : [],
    );
    if (names.includes("checkpoint.onnx")) return readAs(this.checkpointPath, readCheckpoint);
    if (names.every((name) => name.startsWith("."))) return undefined;
    throw new InputError(`${this.path}: holds files, but no training run to resume; choose another output`);
  }

  /** A killed run has logged steps past its checkpoint, perhaps half a line. They will be taken again. */
  async rewindLog(step: number): Promise<void> {
    if (!(await statOf(this.logPath))) return;
    const lines = (await readFile(this.logPath, "utf8")).match(/.*\n/g) ?? [];
    await writeWhole(this.logPath, lines.filter((line) => Number(line.match(/"step":(\d+)/)?.[1]) <= step).join(""));
  }

  /** The log so far, less a line that is being written, and the previews' names. */
  async progress(): Promise<{ log: unknown[]; previews: string[] }> {
    const lines = (await readFile(this.logPath, "utf8").catch(() => "")).match(/.*\n/g) ?? [];
    const names = await readdir(join(this.path, "previews")).catch(() => []);
    return {
      log: lines.map((line) => JSON.parse(line)),
      previews: names.filter((name) => /^step-\d+\.png$/.test(name)).sort(),
    };
  }

  async exists(): Promise<boolean> {
    return Boolean(await statOf(this.checkpointPath).catch(() => undefined));
  }

  saveCheckpoint(bytes: Uint8Array): Promise<void> {
    return writeWhole(this.checkpointPath, bytes);
  }

  async saveModel(bytes: Uint8Array, isBest: boolean): Promise<void> {
    await writeWhole(join(this.path, "latest.onnx"), bytes);
    if (isBest) await writeWhole(this.modelPath, bytes);
  }

  savePreview(step: number, png: Uint8Array): Promise<void> {
    return writeWhole(join(this.path, "previews", `step-${String(step).padStart(7, "0")}.png`), png);
  }

  log(entry: object): Promise<void> {
    return withFile(this.logPath, () => appendFile(this.logPath, `${JSON.stringify(entry)}\n`));
  }
}
