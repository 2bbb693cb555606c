import type { Material } from "./materials.ts";
import { createDisc, offsetPoint, type Scene } from "./scene.ts";

const BONE_ABOVE_HU = 250;
const SURGICAL: Material[] = ["titanium", "titanium", "steel", "steel", "cobaltChrome"];
/** Markers and fragments can be denser than anything that bears a load. */
const SMALL: Material[] = [...SURGICAL, "titanium", "amalgam", "gold", "platinum", "copper", "tantalum"];
const EXTERNAL: Material[] = ["steel", "steel", "copper", "titanium", "gold", "aluminium"];

const sampleAngle = ({ random }: Scene) => random.uniform(0, 2 * Math.PI);

/** Rods to both sides of a bone, some with a screw, a hook or a hollow screw head, and at times a cage. */
function addSpinalFusion(scene: Scene): void {
  const { random } = scene;
  const [center, back] = [scene.samplePoint(BONE_ABOVE_HU, 15), Math.PI / 2 + 0.2 * random.normal()];
  const [rod, screw] = [random.pick(SURGICAL), random.pick(SURGICAL)];
  const [offsetMm, radius] = [random.uniform(7, 24), random.uniform(1.8, 3.8)];
  const screwProbability = random.pick([0, 0.5, 1]);
  for (const side of random.chance(0.85) ? [-1, 1] : [1]) {
    const head = offsetPoint(offsetPoint(center, back, random.uniform(8, 18)), back + Math.PI / 2, side * offsetMm);
    scene.addMetal(rod, createDisc(head, radius));
    if (random.chance(screwProbability)) {
      const [angle, halfLength] = [back + Math.PI + side * random.uniform(-0.1, 0.45), random.uniform(6, 25)];
      const shank = { halfLength, halfWidth: random.uniform(1.5, 3.4), angle, squareness: random.uniform(2, 5) };
      scene.addMetal(screw, { ...offsetPoint(head, angle, halfLength + random.uniform(0, 10)), ...shank });
    }
    if (random.chance(0.45)) {
      const hook = scene.sampleBlob(offsetPoint(head, sampleAngle(scene), random.uniform(0, 8)), random.uniform(2, 8));
      scene.addMetal(screw, hook, random.pick([Infinity, Infinity, random.uniform(1.5, 3)]));
    }
  }
  if (random.chance(0.15)) {
    const cage = scene.sampleBlob(offsetPoint(center, back, -random.uniform(5, 20)), random.uniform(5, 13));
    scene.addMetal(screw, cage, random.pick([1, 2, Infinity]));
  }
}

/** A stem, or a head with its cup and neck, on one side or both. */
function addJointReplacement(scene: Scene): void {
  const { random } = scene;
  const first = scene.samplePoint(BONE_ABOVE_HU, 25);
  const mirrored = { x: -first.x, y: first.y + 4 * random.normal() };
  const canMirror = Math.abs(first.x) > 35 && scene.getHu(mirrored) > -200;
  const second = canMirror ? mirrored : scene.samplePoint(BONE_ABOVE_HU, 25);
  const material = random.chance(0.15) ? "cobaltChrome" : random.pick(SURGICAL);
  const isStem = random.chance(0.55);
  for (const center of random.chance(0.4) ? [first, second] : [first]) {
    if (isStem) {
      const stem = {
        ...scene.sampleBlob(center, random.uniform(5, 20)),
        waves: [],
        squareness: random.uniform(2, 3.5),
      };
      scene.addMetal(material, stem, random.chance(0.12) ? random.uniform(1.5, 3) : Infinity);
      continue;
    }
    scene.addMetal(material, createDisc(center, random.chance(0.85) ? random.uniform(7, 18) : random.uniform(18, 26)));
    if (random.chance(0.4)) {
      const angle = sampleAngle(scene);
      const neck = { halfLength: random.uniform(10, 22), halfWidth: random.uniform(5, 8), angle, squareness: 3 };
      scene.addMetal(material, { ...offsetPoint(center, angle, 22), ...neck });
    }
    if (random.chance(0.55)) {
      const cup = createDisc(offsetPoint(center, sampleAngle(scene), random.uniform(0, 3)), random.uniform(21, 30));
      scene.addMetal(random.pick<Material>(["titanium", "titanium", material]), cup, random.uniform(2, 6));
    }
  }
}

/** A plate on a bone, with its screws. */
function addPlate(scene: Scene): void {
  const { random } = scene;
  const [center, angle, material] = [scene.samplePoint(BONE_ABOVE_HU), sampleAngle(scene), random.pick(SURGICAL)];
  const size = { halfLength: random.uniform(4, 18), halfWidth: random.uniform(0.8, 2.8) };
  scene.addMetal(material, { ...center, ...size, angle, squareness: 4 });
  for (let count = random.pick([0, 1, 1, 2, 3]); count > 0; count--) {
    const [halfLength, axis] = [random.uniform(4, 28), angle + Math.PI / 2 + 0.25 * random.normal()];
    const middle = offsetPoint(offsetPoint(center, angle, random.uniform(-8, 8)), axis, halfLength);
    scene.addMetal(material, {
      ...middle,
      halfLength,
      halfWidth: random.uniform(0.9, 2.6),
      angle: axis,
      squareness: 4,
    });
  }
}

/** A port or a pacemaker under the skin: a housing with dense parts. */
function addDevice(scene: Scene): void {
  const { random } = scene;
  const size = {
    halfLength: random.uniform(5, 26),
    halfWidth: random.uniform(2.5, 7),
    squareness: random.uniform(2, 5),
  };
  const housing = { ...scene.sampleSkinPoint(random.uniform(6, 20)), ...size };
  scene.addMetal(random.pick(SURGICAL), housing, random.pick([0.4, 0.8, 1.5, Infinity]));
  const material = random.pick(SMALL);
  for (let count = random.pick([0, 1, 3, 5]); count > 0; count--) {
    const center = offsetPoint(housing, housing.angle, random.uniform(-1, 1) * size.halfLength);
    scene.addMetal(material, scene.sampleBlob(center, random.logUniform(0.6, 4)));
  }
}

/** Clips, seeds, wires or catheters, close together, and at times a stent. */
function addClips(scene: Scene): void {
  const { random } = scene;
  const [center, spreadMm] = [scene.samplePoint(undefined, 8), random.uniform(4, 35)];
  const materials = [random.pick(SMALL), random.pick(SMALL)].slice(random.index(2));
  for (let count = Math.floor(random.logUniform(1, 16)); count > 0; count--) {
    scene.addMetal(random.pick(materials), {
      ...offsetPoint(center, sampleAngle(scene), random.uniform(0, spreadMm)),
      halfLength: random.logUniform(0.5, 7),
      halfWidth: random.uniform(0.35, 1.4),
      angle: sampleAngle(scene),
    });
  }
  if (random.chance(0.2)) {
    scene.addMetal(
      random.pick(SURGICAL),
      scene.sampleBlob(center, random.logUniform(1.5, 16)),
      random.uniform(0.4, 1.2),
    );
  }
}

/** Leads, buttons, zips and thicker objects on or above the skin. */
function addExternalObjects(scene: Scene): void {
  const { random } = scene;
  const material = random.pick(EXTERNAL);
  for (let count = random.pick([1, 1, 2, 3, 4]); count > 0; count--) {
    const halfWidth = random.logUniform(0.4, 6);
    const halfLength = Math.max(halfWidth, random.logUniform(0.5, 14));
    scene.addMetal(material, {
      ...scene.sampleSkinPoint(-halfWidth - random.logUniform(0.2, 20)),
      halfLength,
      halfWidth,
    });
  }
}

function addFragments(scene: Scene): void {
  const { random } = scene;
  const maxRadiusMm = random.logUniform(2, 24);
  const common = random.pick(maxRadiusMm < 7 ? SMALL : SURGICAL);
  for (let count = Math.floor(random.logUniform(1, 6)); count > 0; count--) {
    const radius = maxRadiusMm * random.uniform(0.35, 1);
    const material = random.chance(0.7) ? common : random.pick(radius < 4 ? SMALL : SURGICAL);
    scene.addMetal(material, scene.sampleBlob(scene.samplePoint(undefined, radius), radius));
  }
}

const HEAD_KINDS = [addSpinalFusion, addPlate, addClips, addClips, addExternalObjects, addFragments];
const BODY_KINDS = [
  ...HEAD_KINDS,
  ...[addSpinalFusion, addSpinalFusion, addDevice, addFragments, addFragments],
  ...[addJointReplacement, addJointReplacement, addJointReplacement],
];

/** Adds implants of one kind, shaped and positioned like real ones. */
export function addHardware(scene: Scene, isHead: boolean): void {
  scene.random.pick(isHead ? HEAD_KINDS : BODY_KINDS)(scene);
}
