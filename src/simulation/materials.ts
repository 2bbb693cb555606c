import { SUBSTANCES } from "./nist.ts";

type Substance = keyof typeof SUBSTANCES;

/** Density in g/cm³, and fractions by mass. */
const ALLOYS = {
  steel: { density: 8, parts: { iron: 0.66, chromium: 0.18, nickel: 0.135, molybdenum: 0.025 } },
  cobaltChrome: { density: 8.3, parts: { cobalt: 0.66, chromium: 0.28, molybdenum: 0.06 } },
  zirconia: { density: 6, parts: { zirconium: 0.74, oxygen: 0.26 } },
  amalgam: { density: 11.6, parts: { mercury: 0.5, silver: 0.3, tin: 0.14, copper: 0.06 } },
};

export type Material = Substance | keyof typeof ALLOYS;

export function attenuationPerMm(material: Material, energyKev: number): number {
  const { density, parts } =
    material in ALLOYS
      ? ALLOYS[material as keyof typeof ALLOYS]
      : { density: SUBSTANCES[material as Substance].density, parts: { [material]: 1 } };
  const shares = Object.entries(parts).map(([part, share]) => share * massAttenuation(part as Substance, energyKev));
  return (density * shares.reduce((a, b) => a + b)) / 10;
}

/** Between the table's energies, attenuation follows a power law. */
function massAttenuation(substance: Substance, energyKev: number): number {
  const { curve } = SUBSTANCES[substance];
  const above = curve.findIndex(([energy], i) => i > 0 && energy >= energyKev);
  if (above < 0) throw new RangeError(`attenuation is tabulated up to 150 keV, not ${energyKev}`);
  const [[lowKev, low], [highKev, high]] = [curve[above - 1], curve[above]];
  return low * (high / low) ** (Math.log(energyKev / lowKev) / Math.log(highKev / lowKev));
}
