// AssemblyScript. A cell is one pixel or detector bin of 4, 8 or 16 slices: 1, 2 or 4 `vectors` side by side.

export { backprojectCone, projectCone } from "./cone";
export { filterViews, transformKernel } from "./filter";
export { moveLanes } from "./lanes";
export { backprojectPixels } from "./pixels";
export { backprojectRays, projectRays } from "./rays";
export { weighNeighbours } from "./taps";
export { rescaleWords } from "./words";

/** Memory from here on is the caller's. */
export function firstFreeByte(): usize {
  return __heap_base;
}
