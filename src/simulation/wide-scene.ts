import { AIR_HU, FLOOR_HU, mapValues, resampled, type Slice } from "../volume/image.ts";
import type { Random } from "../volume/random.ts";
import { addScaled } from "../volume/vectors.ts";
import { graftTissue, measureBody, remapIntensity, resampleAnatomy } from "./anatomy.ts";
import { addJaw, addRestorations, findTeeth } from "./dentition.ts";
import { addHardware } from "./hardware.ts";
import { paintInsertPhantom } from "./insert-phantom.ts";
import { type Point, Scene } from "./scene.ts";
import { coverage } from "./shapes.ts";
import { hasWholePixelImplants, type Scanner } from "./wide-scanner.ts";

const MAX_TISSUE_HU = 9000;

/** The tissue and the implants of one `wide` case, on the scanner's grid. */
export function generateScene(clean: Slice, scanner: Scanner, random: Random): Scene {
  const body = measureBody(clean);
  const scene = new Scene(
    scanner.grid,
    createTissue(clean, body, scanner, random),
    random,
    hasWholePixelImplants(scanner),
  );
  if (!scanner.isAdditive && random.chance(0.17)) {
    scene.blendPainted(0.4, () => paintInsertPhantom(scene));
    return scene;
  }

  const isDental = scanner.kind === "dental";
  const sigma = isDental ? random.uniform(0.6, 1.5) : random.uniform(0.45, 0.9);
  const realTeeth = body.isHead && !isDental && random.chance(0.7) ? findTeeth(scene) : [];
  const hasJaw = realTeeth.length === 0 && (isDental || random.chance(body.isHead ? 0.55 : 0.06));
  const teeth = scene.blendPainted(sigma, () => {
    const generated = hasJaw ? addJaw(scene, sampleJawCenter(scene, body.isHead, isDental), isDental) : realTeeth;
    for (let count = random.pick([0, 0, 1, 3]); count > 0; count--) {
      scene.addTissue(scene.sampleBlob(scene.samplePoint(), random.logUniform(0.8, 9)), random.uniform(200, 2600));
    }
    return generated;
  });
  addLesions(scene);
  if (teeth.length > 0 && random.chance(0.92)) addRestorations(scene, teeth, isDental ? random.pick([4, 6, 10]) : 12);
  else addHardware(scene, body.isHead || isDental);
  if (random.chance(0.15)) addHardware(scene, true);

  if (isDental) addConeBeamAppearance(scene);
  else if (scanner.isAdditive && random.chance(0.4)) {
    addScaled(scene.tissue, random.logUniform(3, 30), scene.sampleNoise(random.uniform(0.4, 1)));
  }
  return scene;
}

function createTissue(clean: Slice, body: ReturnType<typeof measureBody>, scanner: Scanner, random: Random) {
  const { grid } = scanner;
  const fieldMm = grid.size * grid.spacingMm;
  // Reprojection would blur the cut edge of a body that exceeds the grid, so there the body shrinks instead.
  const scale = Math.min(random.uniform(0.92, 1.08), ((scanner.isAdditive ? 1.9 : 0.95) * fieldMm) / body.extentMm);
  const overhang = Math.max(0, body.extentMm - (0.8 * fieldMm) / scale) / clean.spacingMm / 2;
  const shift = (maxRows: number, maxColumns: number) => ({
    row: body.center.row + maxRows * random.uniform(-1, 1),
    column: body.center.column + maxColumns * random.uniform(-1, 1),
  });
  const center = scanner.isAdditive ? shift(0.6 * overhang, overhang) : body.center;
  const jaw = { ...body.center, row: body.anteriorRow + random.uniform(30, 50) / clean.spacingMm };
  const placement = scanner.kind === "dental" ? { center: jaw, scale: 1 } : { center, scale };
  const tissue = resampleAnatomy(clean, grid, placement, random);
  if (random.chance(0.35)) {
    graftTissue(grid, tissue, resampleAnatomy(clean, grid, { ...placement, center: shift(60, 60) }, random), random);
  }
  const contrast = random.uniform(0.85, 1.3);
  remapIntensity(tissue, [
    [FLOOR_HU, FLOOR_HU],
    [AIR_HU, AIR_HU],
    [-150, -150 * contrast],
    [40, 40 + 12 * random.normal()],
    [200, 200 * contrast],
    [4000, 4000 * random.uniform(0.8, 1.3)],
  ]);
  return tissue;
}

/** Behind the face if there is one. A dental scanner is aimed at the jaw. */
function sampleJawCenter(scene: Scene, isHead: boolean, isDental: boolean): Point {
  const { random } = scene;
  if (isDental) return { x: 4 * random.normal(), y: random.uniform(-10, 4) };
  if (!isHead || random.chance(0.2)) return scene.samplePoint(undefined, 34);
  let front = -scene.fieldMm / 2;
  while (front < 0 && scene.getHu({ x: 0, y: front }) < -300) front += scene.grid.spacingMm;
  return { x: 3 * random.normal(), y: front + random.uniform(28, 50) };
}

/** Faint lesions, which a correction must keep. */
function addLesions(scene: Scene): void {
  const { random, grid, tissue } = scene;
  for (let count = random.index(20); count > 0; count--) {
    const contrastHu = random.pick([-1, 1]) * random.uniform(20, 100);
    const lesion = scene.sampleBlob(scene.samplePoint(), random.logUniform(1.5, 8));
    for (const [index, fraction] of coverage(grid, lesion, 2)) tissue[index] += fraction * contrastHu;
  }
}

/** Approximate HU, shading and noise. */
function addConeBeamAppearance(scene: Scene): void {
  const { random, grid, tissue } = scene;
  remapIntensity(tissue, [
    [AIR_HU, random.pick([AIR_HU, random.uniform(AIR_HU, -750)])],
    [40, random.uniform(-200, 200)],
    [MAX_TISSUE_HU, MAX_TISSUE_HU],
  ]);
  const columns = random.pick([3, 5, 8]);
  const coarse = { rows: columns, columns, values: mapValues(new Uint8Array(columns ** 2), () => random.normal()) };
  addScaled(tissue, random.uniform(0, 90), resampled(coarse, grid.size));
  addScaled(tissue, random.logUniform(5, 80), scene.sampleNoise(random.uniform(0.5, 1.5)));
}
