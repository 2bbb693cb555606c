import { r2net, r2netSchema } from "../../networks/r2net.ts";
import { AS_PRINTED, ON_A_CPU, sparseImageRecipe } from "./sparse-image.ts";

export const r2netRecipe = sparseImageRecipe({
  networkSchema: r2netSchema,
  presets: {
    cpu: { ...ON_A_CPU, network: { channels: 16, recursions: 3, stages: 3, fold: 2, detailGain: 5 } },
    paper: { ...AS_PRINTED, network: { channels: 24, recursions: 3, stages: 3, fold: 1, detailGain: 0 } },
  },
  sideMultiple: ({ fold }) => fold,
  streaks: r2net,
});
