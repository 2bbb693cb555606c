import { attenuationPerMm } from "./materials.ts";

/** Energies, and the share of the photons at each. */
export type Spectrum = { energyKev: number; share: number }[];

const LOWEST_KEV = 17.5;
const BIN_KEV = 2.5;
const K_EDGE_KEV = 69.5;

// The anode and the tube's housing filter the beam. These three make the model follow XCIST's tungsten spectra.
const FALL_OFF = 0.75;
const ANODE_MM = 0.017;
const HOUSING_MM = 4.6;

/** Tungsten's K lines, each with its photons per bremsstrahlung photon at 120 kVp. */
const K_LINES = [
  { energyKev: 58.9, strength: 0.076 },
  { energyKev: 67.5, strength: 0.02 },
];

/** A tungsten tube behind `aluminiumMm` of added filter: Kramers' law, flattened, and the K lines. */
export function tubeSpectrum(kvp: number, aluminiumMm = 0): Spectrum {
  const through = (energyKev: number, material: "aluminium" | "tungsten", mm: number) =>
    Math.exp(-attenuationPerMm(material, energyKev) * mm);
  const continuum = normalised(
    Array.from({ length: Math.floor((kvp - LOWEST_KEV) / BIN_KEV) }, (_, bin) => {
      const energyKev = LOWEST_KEV + (bin + 0.5) * BIN_KEV;
      const filter = through(energyKev, "tungsten", ANODE_MM) * through(energyKev, "aluminium", HOUSING_MM);
      return { energyKev, share: ((kvp - energyKev) / energyKev ** FALL_OFF) * filter };
    }),
  );
  const overvoltage = Math.max(0, kvp - K_EDGE_KEV) / (120 - K_EDGE_KEV);
  const lines = K_LINES.map(({ energyKev, strength }) => ({ energyKev, share: strength * overvoltage }));
  return normalised(
    [...continuum, ...lines].map(({ energyKev, share }) => ({
      energyKev,
      share: share * through(energyKev, "aluminium", aluminiumMm),
    })),
  );
}

/** Bins of about `binKev`, which are faster to attenuate. An energy-integrating detector weights each by its energy. */
export function rebinSpectrum(spectrum: Spectrum, binKev: number, isEnergyIntegrating: boolean): Spectrum {
  const bins = new Map<number, { moment: number; share: number }>();
  for (const { energyKev, share } of spectrum) {
    const index = Math.floor(energyKev / binKev);
    const bin = bins.get(index) ?? { moment: 0, share: 0 };
    const weight = isEnergyIntegrating ? share * energyKev : share;
    if (weight > 0) bins.set(index, { moment: bin.moment + weight * energyKev, share: bin.share + weight });
  }
  return normalised([...bins.values()].map(({ moment, share }) => ({ energyKev: moment / share, share })));
}

function normalised(spectrum: Spectrum): Spectrum {
  const sum = spectrum.reduce((total, { share }) => total + share, 0);
  return spectrum.map(({ energyKev, share }) => ({ energyKev, share: share / sum }));
}
