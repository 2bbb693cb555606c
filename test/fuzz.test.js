import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { convert, InputError } from "../src/index.ts";
import { Random } from "../src/volume/random.ts";
import { compressedFile, RLE_FRAGMENT, scannerFile } from "./dicom-files.js";
import { body, saveSlices, scratch } from "./helpers.js";

const path = scratch();
/** Raise it for a long run. */
const CASES = Number(process.env.DESTREAK_FUZZ_CASES ?? 250);
const WORDS = ["", "-1", "0", "0.5", "99999999999", "1e999", "NaN", "none", "constructor", "(", "\0", "\n\n"];

function mutated(file, random) {
  let bytes = Buffer.from(file);
  for (let count = 1 + random.index(3); count > 0; count--) {
    const at = random.index(Math.min(bytes.length, 900));
    const text = bytes.toString("latin1");
    const mutations = [
      () => bytes.subarray(0, random.index(bytes.length)),
      () => bytes.fill(random.index(256), at, Math.min(bytes.length, at + 1)),
      () => bytes.fill(random.pick([0, 0x7f, 0x80, 0xff]), at, Math.min(bytes.length, at + 1 + random.index(4))),
      () => Buffer.concat([bytes.subarray(0, at), bytes.subarray(at + 1 + random.index(8))]),
      () => Buffer.from(text.slice(0, at) + text.slice(at).replace(/[\w.-]+/, random.pick(WORDS)), "latin1"),
    ];
    bytes = random.pick(mutations)();
  }
  return bytes;
}

const written = (extension) => async () =>
  readFileSync(await saveSlices(path(`seed${extension}`), [body(1, 4), body(2, 4)]));
const SEEDS = [
  ...[".nii", ".nii.gz", ".nrrd", ".mha", ".npy"].map((extension) => [extension, written(extension)]),
  [
    ".nhdr",
    () =>
      Buffer.from(
        "NRRD0004\ntype: short\nsizes: 2 2\nspacings: 1 2\nline skip: 1\nbyte skip: 0\nencoding: text\n\nskipped\n1 2 3 4",
      ),
  ],
  [".explicit.dcm", () => scannerFile()],
  [".implicit.dcm", () => scannerFile({}, false)],
  [".rle.dcm", () => compressedFile("5", RLE_FRAGMENT)],
];

test.each(SEEDS)(
  "a damaged %s file is converted or cleanly refused",
  { timeout: 60000 + 100 * CASES },
  async (extension, make) => {
    const file = await make();
    let refused = 0;
    for (let seed = 0; seed < CASES; seed++) {
      const input = path(`damaged${extension}`);
      writeFileSync(input, mutated(file, new Random(seed)));
      await convert({ input, output: path("output"), force: true }).catch((error) => {
        refused++;
        // Any error gets the file's name. Only one that began as a refusal is clean.
        let first = error;
        while (first.cause && !first.cause.syscall) first = first.cause;
        expect(first, `seed ${seed}: ${first.stack}`).toBeInstanceOf(InputError);
      });
    }
    expect(refused).toBeGreaterThan(CASES / 10);
    expect(refused).toBeLessThan(CASES);
  },
);
