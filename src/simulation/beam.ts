import { leastSquares } from "../volume/least-squares.ts";
import { attenuationPerMm, type Material } from "./materials.ts";
import type { Spectrum } from "./spectrum.ts";

/** Hounsfield units are taken to be attenuation at this energy. */
export const REFERENCE_KEV = 70;
export const WATER_PER_MM = 0.0192;

const FITTED_WATER_MM = 500;

// The table of tissue's line integrals is spaced by the square root of thickness, as hardening is quickest at first.
const TABLE_SIDE = 96;
const TABLE_WATER_MM = 1200;
const TABLE_BONE_MM = 600;

/** A polychromatic beam, and the water correction that a scanner calibrates for it. */
export class Beam {
  private readonly shares: Float64Array;
  private readonly water: Float64Array;
  private readonly bone: Float64Array;
  private readonly tissueTable = new Float64Array(TABLE_SIDE * TABLE_SIDE);
  private readonly cubic: number[];
  private readonly maxCalibrated: number;

  constructor(private readonly spectrum: Spectrum) {
    this.shares = Float64Array.from(spectrum, ({ share }) => share);
    this.water = this.attenuation("water");
    this.bone = this.attenuation("bone");
    for (let i = 0; i < this.tissueTable.length; i++) {
      const [water, bone] = [Math.floor(i / TABLE_SIDE), i % TABLE_SIDE].map((at) => (at / (TABLE_SIDE - 1)) ** 2);
      this.tissueTable[i] = this.lineIntegral(water * TABLE_WATER_MM, bone * TABLE_BONE_MM);
    }
    const thicknesses = Array.from({ length: 101 }, (_, i) => (i * FITTED_WATER_MM) / 100);
    const measured = thicknesses.map((mm) => this.lineIntegral(mm, 0));
    this.maxCalibrated = measured[measured.length - 1];
    this.cubic = leastSquares(
      measured.map((p) => [p, p * p, p ** 3]),
      thicknesses.map((mm) => mm * WATER_PER_MM),
    );
  }

  /** Per millimetre, at each of the spectrum's energies. */
  attenuation(material: Material): Float64Array {
    return Float64Array.from(this.spectrum, ({ energyKev }) => attenuationPerMm(material, energyKev));
  }

  /** -ln of the share of photons that get through. `metal` is a further line integral at each energy. */
  lineIntegral(waterMm: number, boneMm: number, metal?: Float64Array): number {
    const { shares, water, bone } = this;
    let through = 0;
    for (let i = 0; i < shares.length; i++) {
      through += shares[i] * Math.exp(-water[i] * waterMm - bone[i] * boneMm - (metal ? metal[i] : 0));
    }
    return -Math.log(through);
  }

  /** Writes the fraction of the beam's photons that pass this tissue, at each energy. */
  transmitSpectrum(waterMm: number, boneMm: number, transmitted: Float64Array): void {
    const { shares, water, bone } = this;
    for (let i = 0; i < shares.length; i++)
      transmitted[i] = shares[i] * Math.exp(-water[i] * waterMm - bone[i] * boneMm);
  }

  /** `lineIntegral` without metal, from a table. */
  tissueIntegral(waterMm: number, boneMm: number): number {
    const last = TABLE_SIDE - 1;
    const water = (Math.max(0, waterMm) / TABLE_WATER_MM) * last * last;
    const bone = (Math.max(0, boneMm) / TABLE_BONE_MM) * last * last;
    const row = Math.min(last - 1, Math.floor(Math.sqrt(water)));
    const column = Math.min(last - 1, Math.floor(Math.sqrt(bone)));
    const down = (water - row * row) / (2 * row + 1);
    const right = (bone - column * column) / (2 * column + 1);
    const table = this.tissueTable;
    const at = row * TABLE_SIDE + column;
    const thin = table[at] + right * (table[at + 1] - table[at]);
    const thick = table[at + TABLE_SIDE] + right * (table[at + TABLE_SIDE + 1] - table[at + TABLE_SIDE]);
    return thin + down * (thick - thin);
  }

  /** What a measured line integral would be without hardening, had it all been water. */
  waterCorrected(measured: number): number {
    const { cubic } = this;
    return measured * (cubic[0] + measured * (cubic[1] + measured * cubic[2]));
  }

  /** `waterCorrected`, continued along its tangent past the calibrated range, where the cubic is meaningless. */
  correctWaterLinearly(measured: number): number {
    const { cubic, maxCalibrated: end } = this;
    if (measured <= end) return this.waterCorrected(measured);
    return this.waterCorrected(end) + (measured - end) * (cubic[0] + end * (2 * cubic[1] + 3 * end * cubic[2]));
  }
}
