import type { Recipe } from "../recipe.ts";
import { adnRecipe } from "./adn.ts";
import { betaCycleGanRecipe, cycleGanRecipe } from "./beta-cyclegan.ts";
import { cascadeRecipe } from "./cascade.ts";
import { guidedRecipe } from "./guided.ts";
import { r2netRecipe } from "./r2net.ts";
import { ddNetRecipe, tightFrameRecipe } from "./sparse-rivals.ts";

const recipes = {
  guided: guidedRecipe,
  "beta-cyclegan": betaCycleGanRecipe,
  cyclegan: cycleGanRecipe,
  adn: adnRecipe,
  cascade: cascadeRecipe,
  r2net: r2netRecipe,
  "dd-net": ddNetRecipe,
  "tight-frame-unet": tightFrameRecipe,
};

export type TrainableMethod = keyof typeof recipes;
export const RECIPES: Record<TrainableMethod, Recipe> = recipes;
