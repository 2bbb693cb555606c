import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { npyHeader } from "../../dist/formats/npy.js";
import { readScan } from "../../dist/index.js";
import { dot } from "../../dist/volume/vectors.js";
import { runCommand, timed } from "../tools.js";
import { folder } from "./exchange.js";

const [SIZE, VIEWS, CELLS, CELL_MM] = [256, 360, 384, 1.1];
const path = (name) => join(folder, name);
const plastimatch = (line) => execFileSync("plastimatch", line.split("|"), { cwd: folder, stdio: "ignore" });

/** Command against command. */
export async function* fdk() {
  // Plastimatch makes the views, of a ball, and both programs read those.
  plastimatch(
    "synth|--pattern|sphere|--dim|32 32 32|--spacing|6 6 6|--origin|-93 -93 -93|--radius|70|--foreground|0|--background|-1000|--output|ball.mha",
  );
  plastimatch(
    `drr|-t|pfm|-a|${VIEWS}|-N|1|-r|${CELLS} ${CELLS}|-z|${CELLS * CELL_MM} ${CELLS * CELL_MM}|--sad|1000|--sid|1500|-O|views/|ball.mha`,
  );
  const views = readdirSync(path("views"))
    .filter((name) => name.endsWith(".pfm"))
    .sort()
    .map((name) => readFileSync(join(folder, "views", name)).subarray(-4 * CELLS * CELLS));
  writeFileSync(path("cone.npy"), Buffer.concat([npyHeader([VIEWS, CELLS, CELLS]), ...views]));
  const geometry = {
    beam: "cone",
    sourceToCenter: 1000,
    sourceToDetector: 1500,
    detector: { bins: CELLS, rows: CELLS, spacing: CELL_MM },
    angles: { start: 0, step: -1, count: VIEWS },
    image: { size: SIZE, spacing: 1, slices: SIZE, sliceSpacing: 1 },
  };
  writeFileSync(path("cone.json"), JSON.stringify(geometry));

  execFileSync("sync");
  const theirs = await timed(() =>
    plastimatch(`fdk|-I|views|-O|theirs.mha|-r|${SIZE} ${SIZE} ${SIZE}|-z|${SIZE} ${SIZE} ${SIZE}`),
  );
  const ours = await runCommand(
    "reconstruct",
    path("cone.npy"),
    "--geometry",
    path("cone.json"),
    "-o",
    path("ours.nii"),
  );

  // The two scale their results differently, so they are compared by correlation.
  const [a, b] = await Promise.all(
    ["ours.nii", "theirs.mha"].map(async (name) => {
      const values = (await readScan(path(name))).slices[SIZE / 2].filter(
        (_, i) => Math.hypot((i % SIZE) - SIZE / 2, i / SIZE - SIZE / 2) < 110,
      );
      const mean = values.reduce((sum, value) => sum + value) / values.length;
      return values.map((value) => value - mean);
    }),
  );
  const apart = `correlation ${(dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b))).toFixed(3)}`;
  yield { work: `FDK of ${SIZE}³ from ${VIEWS} views`, peer: "plastimatch", ours: ours.seconds, theirs, apart };
}
