import { AIR_HU } from "../volume/image.ts";
import type { Material } from "./materials.ts";
import { createDisc, type Scene } from "./scene.ts";

/** Replaces the scene by a uniform body with inserts and metal rods, as physicists scan at commissioning. */
export function paintInsertPhantom(scene: Scene): void {
  const { random } = scene;
  const halfLength = scene.fieldMm * random.uniform(0.25, 0.46);
  const halfWidth = halfLength * random.pick([1, random.uniform(0.65, 1)]);
  const body = { x: 0, y: 0, halfLength, halfWidth, squareness: random.pick([2, 2, random.uniform(2, 4)]) };
  scene.tissue.fill(AIR_HU);
  scene.addTissue(body, random.pick([0, 0, 120, random.uniform(-60, 60)]));

  const radiusMm = Math.min(random.uniform(5, 16), halfWidth / 7);
  const sampleRing = (count: number, fraction: number) => {
    const phase = random.pick([0, Math.PI / 2, random.uniform(0, 2 * Math.PI)]);
    return Array.from({ length: count }, (_, i) => {
      const angle = phase + (2 * Math.PI * i) / count;
      return { x: fraction * halfLength * Math.cos(angle), y: fraction * halfWidth * Math.sin(angle) };
    });
  };
  const inner = sampleRing(random.pick([2, 2, 4]), random.uniform(0.29, 0.4));
  const outer = sampleRing(random.pick([4, 6, 8, 12]), random.uniform(0.66, 0.75));
  const centers = [{ x: 0, y: 0 }, ...inner, ...outer];
  // Two opposite rods hide the insert between them.
  const ring = random.pick([inner, outer]);
  const rods = random.chance(0.65)
    ? [ring[0], ring[ring.length / 2]]
    : Array.from({ length: 1 + random.index(3) }, () => random.pick(centers));
  const material = random.pick<Material>(["titanium", "steel", "steel", "cobaltChrome", "copper"]);
  const rodRadiusMm = radiusMm * Math.min(1, random.uniform(0.3, 1.3));
  for (const center of centers) {
    const boneHu = random.uniform(200, 1400);
    const hu = random.pick([boneHu, boneHu, random.uniform(-120, 120), random.uniform(-900, -400)]);
    if (rods.includes(center)) scene.addMetal(material, createDisc(center, rodRadiusMm));
    else if (random.chance(0.75)) scene.addTissue(createDisc(center, radiusMm * random.uniform(0.8, 1)), hu);
  }
}
