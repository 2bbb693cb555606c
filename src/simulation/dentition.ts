import { AIR_HU } from "../volume/image.ts";
import { atLeast, indicesOf } from "../volume/masks.ts";
import { type Arch, teethOf } from "./dental-arch.ts";
import type { Material } from "./materials.ts";
import { createDisc, offsetPoint, type Point, type Scene } from "./scene.ts";
import { centerOfPixel, resized, type Shape } from "./shapes.ts";

const ENAMEL_ABOVE_HU = 1900;
const MIN_ENAMEL_MM2 = 40;

/** Paints a generated jaw, cut through the roots, the crowns or the cusps, and returns its teeth. */
export function addJaw(scene: Scene, center: Point, isConeBeam: boolean): Shape[] {
  const { random } = scene;
  const arch = {
    ...center,
    angle: random.chance(0.85) ? random.normal() * 0.15 : random.uniform(0, 2 * Math.PI),
    scale: random.uniform(0.85, 1.12),
    halfWidthMm: random.uniform(21, 33),
  };
  const toothCount = 6 + random.index(3);
  const sides = [-1, 1].map((side) => teethOf(arch, side).slice(0, toothCount));
  const sockets = sides.flat();
  const softHu = random.uniform(10, 75);
  const cheekMm = random.uniform(6, 13);
  for (const socket of sockets) scene.addTissue(resized(socket, 1, cheekMm * random.uniform(0.8, 1.2)), softHu);
  scene.addTissue(createDisc(arch, arch.halfWidthMm * arch.scale), softHu + 15 * random.normal());

  // The slice is seldom level with the bite, so it may pass from crowns into bone along the arch.
  const [level, slant] = [random.uniform(-0.4, 1.7), random.normal() * 0.02];
  const getHeight = ({ y }: Shape) => level + slant * (y - arch.y);
  const isRoot = (socket: Shape) => getHeight(socket) < 0.25;
  const crowns = sockets.filter((socket) => !isRoot(socket));
  addOralAir(scene, arch, crowns, softHu, isConeBeam ? 0.65 : 0.35);

  const boneScale = isConeBeam ? random.uniform(1, 1.4) : 1;
  const rami = random.chance(0.6) ? sides.map((teeth, side) => createRamus(scene, arch, teeth, 2 * side - 1)) : [];
  const bones = [...sockets.filter(isRoot), ...rami];
  const [cortexHu, marrowHu] = [boneScale * random.uniform(900, 1700), random.uniform(200, 800)];
  const [cortexMm, textureHu] = [random.uniform(1.3, 2.6), random.uniform(40, 130) * (isConeBeam ? 2 : 1)];
  for (const bone of bones) scene.addTissue(resized(bone, 1, cortexMm), cortexHu);
  for (const bone of bones) scene.addTrabecularBone(resized(bone, 1, 0.3), marrowHu, textureHu);

  // Enamel can pass the scanner's ceiling, where a threshold takes it for metal.
  const enamelHu = isConeBeam ? random.logUniform(2200, 8000) : random.uniform(1700, 3600);
  const dentineHu = isConeBeam
    ? Math.min(enamelHu * random.uniform(0.45, 0.65), random.uniform(2000, 3000))
    : random.uniform(1150, 1900);
  const presence = random.pick([1, 0.95, 0.8]);
  return sockets
    .filter(() => random.chance(presence))
    .map((socket) => {
      const tooth = shapeTooth(scene, socket, getHeight(socket));
      const isCusp = getHeight(socket) > 1.35;
      if (!isRoot(socket)) scene.addTissue(tooth, enamelHu * random.uniform(0.82, 1));
      if (isCusp && random.chance(0.5)) return tooth;
      const enamelMm = Math.min(random.uniform(0.4, 2), 0.7 * tooth.halfWidth);
      scene.addTissue(isRoot(socket) ? tooth : resized(tooth, 1, -enamelMm), dentineHu * random.uniform(0.92, 1.08));
      if (!isCusp && random.chance(0.7)) {
        scene.addTissue(resized(tooth, random.uniform(0.12, 0.35)), random.uniform(100, 900));
      }
      return tooth;
    });
}

/** Roots are narrow along the arch, and the front teeth end in thin edges. */
function shapeTooth(scene: Scene, socket: Shape, height: number): Shape {
  const { random } = scene;
  const waves: Shape["waves"] = scene.sampleBlob(socket, 1).waves?.map(([amplitude, phase]) => [amplitude / 2, phase]);
  const isEdge = height > 0.9 && socket.halfWidth < 4;
  const [lengthScale, widthScale] = height < 0.25 ? [0.68, 0.9] : [1, isEdge ? Math.max(0.3, 1.6 - 0.8 * height) : 1];
  return {
    x: socket.x + 0.3 * random.normal(),
    y: socket.y + 0.3 * random.normal(),
    halfLength: socket.halfLength * lengthScale * random.uniform(0.85, 1.02),
    halfWidth: socket.halfWidth * widthScale * random.uniform(0.88, 1.1),
    angle: (socket.angle ?? 0) + 0.1 * random.normal(),
    squareness: random.uniform(2.1, 3.2),
    waves,
  };
}

function createRamus({ random }: Scene, arch: Arch, teeth: Shape[], side: number): Shape {
  const angle = arch.angle + Math.PI / 2 - side * random.uniform(0.2, 0.55);
  const halfLength = random.uniform(9, 18);
  const center = offsetPoint(teeth[teeth.length - 1], angle, halfLength + random.uniform(6, 14));
  return { ...center, halfLength, halfWidth: random.uniform(1.5, 5), angle };
}

/** Air pockets beside the crowns, or an open mouth in which the teeth stand free and the tongue lies back. */
function addOralAir(scene: Scene, arch: Arch, crowns: Shape[], softHu: number, openProbability: number): void {
  const { random } = scene;
  const back = arch.angle + Math.PI / 2;
  // Air that fills only part of the slice's thickness is denser.
  const airHu = random.chance(0.75) ? AIR_HU : random.uniform(-900, -450);
  if (crowns.length > 0 && random.chance(openProbability)) {
    const radiusMm = arch.halfWidthMm * arch.scale;
    scene.addTissue(createDisc(offsetPoint(arch, back, random.uniform(-2, 6)), 0.92 * radiusMm), airHu);
    const gapMm = random.uniform(-2, 4);
    for (const crown of crowns) scene.addTissue(resized(crown, 1, gapMm + random.uniform(0, 1.5)), airHu);
    if (random.chance(0.4)) {
      const lips = { halfLength: random.uniform(12, 30), halfWidth: random.uniform(10, 20), angle: arch.angle };
      scene.addTissue({ ...offsetPoint(arch, back, -28 * arch.scale), ...lips }, airHu);
    }
    const tongue = { halfLength: radiusMm * random.uniform(0.55, 0.85), halfWidth: random.uniform(18, 28) };
    const waves = scene.sampleBlob(arch, 1).waves;
    scene.addTissue({ ...offsetPoint(arch, back, random.uniform(8, 36)), ...tongue, angle: arch.angle, waves }, softHu);
  } else if (random.chance(0.4)) {
    const center = offsetPoint(arch, random.uniform(0, 2 * Math.PI), random.uniform(0, 10));
    scene.addTissue(scene.sampleBlob(center, random.uniform(4, 17)), random.pick([airHu, airHu, -60]));
  }
  for (const crown of crowns.filter(() => random.chance(0.1))) {
    const center = offsetPoint(crown, random.uniform(0, 2 * Math.PI), random.uniform(3, 8));
    scene.addTissue(scene.sampleBlob(center, random.uniform(3, 9)), random.pick([airHu, airHu, -90]));
  }
}

/** Tooth-sized shapes on the enamel of a real jaw, if the slice has one. */
export function findTeeth(scene: Scene): Shape[] {
  const { random, grid } = scene;
  const enamel = indicesOf(atLeast(scene.tissue, ENAMEL_ABOVE_HU));
  const teeth: Shape[] = [];
  if (enamel.length * grid.spacingMm ** 2 < MIN_ENAMEL_MM2) return teeth;
  for (let attempt = 0; attempt < 100; attempt++) {
    const { x, y } = centerOfPixel(grid, random.pick(enamel));
    if (teeth.some((tooth) => Math.hypot(tooth.x - x, tooth.y - y) < 8)) continue;
    teeth.push({ ...scene.sampleBlob({ x, y }, random.uniform(3.5, 5.5)), halfWidth: random.uniform(3.5, 5.2) });
  }
  return teeth;
}

/** Fillings, crowns, posts and dental implants on up to `maxCount` teeth, molars most often. */
export function addRestorations(scene: Scene, teeth: Shape[], maxCount: number): void {
  const { random } = scene;
  const filling = random.pick<Material>(["amalgam", "amalgam", "amalgam", "gold", "steel", "titanium"]);
  const crown = random.pick<Material>(["gold", "cobaltChrome", "steel", "zirconia", filling]);
  const crownProbability = random.pick([0, 0.2, 0.5, 0.9]);
  const ranked = teeth
    .map((tooth) => ({ tooth, priority: tooth.halfLength * random.uniform(0.3, 1) }))
    .sort((a, b) => b.priority - a.priority);
  const count = Math.floor(random.chance(0.65) ? random.logUniform(1, maxCount + 1) : random.uniform(3, maxCount + 1));
  for (const { tooth } of ranked.slice(0, count)) {
    if (random.chance(crownProbability)) {
      scene.addMetal(crown, tooth, random.pick([0.6, 1, 1.5, 2.2, Infinity, Infinity, Infinity]));
    } else if (random.chance(0.15)) {
      const post = createDisc(tooth, random.uniform(0.7, 2.4));
      scene.addMetal(random.pick<Material>(["titanium", "titanium", crown]), post, random.pick([0.9, Infinity]));
    } else {
      const size = random.uniform(0.25, 0.95);
      const [x, y] = [tooth.x, tooth.y].map((mm) => mm + 0.4 * (1 - size) * tooth.halfWidth * random.normal());
      scene.addMetal(filling, scene.sampleBlob({ x, y }, size * tooth.halfLength));
    }
  }
}
