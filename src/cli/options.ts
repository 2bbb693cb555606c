import { type Command, InvalidArgumentError, Option } from "commander";

export function toNumber(text: string): number {
  if (text.trim() === "" || !Number.isFinite(Number(text))) throw new InvalidArgumentError("It must be a number.");
  return Number(text);
}

export const outputOption = (what: string) => new Option("-o, --output <path>", what).makeOptionMandatory();
export const scanOutputOption = () =>
  outputOption(".nii, .nii.gz, .nrrd, .mha, .tif or .npy; with no extension, a DICOM folder; or a DICOMweb server");
export const differenceOption = () => new Option("--difference <file>", "also write what was removed");
export const reportOption = () => new Option("--report <file>", "also write an .html page that compares the scans");
export const scaleOption = () =>
  new Option(
    "--scale <auto|hu|air,tissue>",
    "detect the scale (default), treat the values as HU, or rescale by these values of air and soft tissue",
  ).argParser((text) => (text.includes(",") ? text.split(",").map(toNumber) : text));
export const thresholdOption = () =>
  new Option(
    "--threshold <hu>",
    "a region that reaches this value is metal (default: 3071, or a lower saturation value)",
  ).argParser(toNumber);
export const forceOption = () => new Option("--force", "replace an existing output");
export const modelOption = () =>
  new Option("--model <file>", "a trained model, instead of the one that ships; it names its method");
export const deviceOption = (usual = "the fastest") =>
  new Option("--device <name>", `where networks run: cpu, webgpu, cuda, dml or coreml (default: ${usual})`);
export const threadsOption = () =>
  new Option("--threads <count>", "how many cores to use (default: all)").argParser(toNumber);
export const seedOption = () =>
  new Option("--seed <number>", "the same seed gives the same result (default: 0)").argParser(toNumber);

/** Adds the scan that a command reads, and the options that say how. */
export function takingScan(command: Command): Command {
  return scanOptions(command).argument(
    "<input>",
    "DICOM (a folder, zip, file or DICOMweb URL), NIfTI, NRRD, MetaImage, TIFF, 16-bit PNG or .npy",
  );
}

export function scanOptions(command: Command): Command {
  return command
    .option("--series <number>", "which series, if the folder holds several")
    .option("--spacing <x,y,z>", "millimetres between voxels, for a file without (default: 1)", (text) =>
      text.split(",").map(toNumber),
    )
    .option("--offset <hu>", "added to the values of TIFF, PNG or .npy, such as -1024", toNumber);
}

export const settingOption = () =>
  new Option("--set <name=value>", "change one training setting, such as rate=0.0005; repeatable").argParser(
    addSetting,
  );

function addSetting(text: string, earlier: Record<string, unknown> = {}): Record<string, unknown> {
  const [, name, value] = text.match(/^([\w.]+)=(.+)$/) ?? [];
  if (!name) throw new InvalidArgumentError("Write it as name=value.");
  try {
    return { ...earlier, [name]: JSON.parse(value) };
  } catch {
    return { ...earlier, [name]: value };
  }
}
