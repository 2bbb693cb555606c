// The networks that R²-Net's paper compares it with, at the rates that it gives for them.

import { ddNet, ddNetSchema } from "../../networks/dd-net.ts";
import { tightFrameSchema, tightFrameUnet } from "../../networks/tight-frame-unet.ts";
import { AS_PRINTED, ON_A_CPU, sparseImageRecipe } from "./sparse-image.ts";

const PRINTED_SHELL = { normalise: true, fold: 1, detailGain: 0 };
const CPU_SHELL = { normalise: false, residual: true, fold: 2, detailGain: 5 };
const cpu = { ...ON_A_CPU, crop: 96, batch: 2, rate: 1e-3 };

export const ddNetRecipe = sparseImageRecipe({
  networkSchema: ddNetSchema,
  presets: {
    cpu: { ...cpu, network: { ...CPU_SHELL, growth: 16, bottleneck: 32, kernel: 5, levels: 3 } },
    paper: {
      ...AS_PRINTED,
      rate: 5e-4,
      network: { ...PRINTED_SHELL, residual: false, growth: 16, bottleneck: 64, kernel: 5, levels: 4 },
    },
  },
  sideMultiple: ({ fold, levels }) => fold * 2 ** levels,
  streaks: (weights, image, shape) => [image.minus(ddNet(weights, image, shape))],
});

export const tightFrameRecipe = sparseImageRecipe({
  networkSchema: tightFrameSchema,
  presets: {
    cpu: { ...cpu, network: { ...CPU_SHELL, widths: [16, 32, 64, 96] } },
    paper: {
      ...AS_PRINTED,
      finalRate: 1e-6,
      network: { ...PRINTED_SHELL, residual: true, widths: [64, 128, 256, 512] },
    },
  },
  sideMultiple: ({ fold, widths }) => fold * 2 ** (widths.length - 1),
  streaks: (weights, image, shape) => [image.minus(tightFrameUnet(weights, image, shape))],
});
