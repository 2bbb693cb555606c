/** A seeded generator (sfc32). It is ours so that a seed gives the same case whatever a dependency does. */
export class Random {
  private a = 0x9e3779b9 | 0;
  private b = 0x243f6a88;
  private c = 0xb7e15162 | 0;
  private counter = 1;

  /** Each list of integers, such as (seed, slice), starts a stream of its own. */
  constructor(...keys: number[]) {
    for (const key of keys) {
      this.a ^= key;
      this.b ^= Math.floor(key / 2 ** 32);
      for (let i = 0; i < 16; i++) this.uniform();
    }
  }

  uniform(low = 0, high = 1): number {
    const bits = (this.a + this.b + this.counter) | 0;
    this.counter = (this.counter + 1) | 0;
    this.a = this.b ^ (this.b >>> 9);
    this.b = (this.c + (this.c << 3)) | 0;
    this.c = (((this.c << 21) | (this.c >>> 11)) + bits) | 0;
    return low + ((bits >>> 0) / 2 ** 32) * (high - low);
  }

  logUniform(low: number, high: number): number {
    return low * (high / low) ** this.uniform();
  }

  /** One of 0 to count - 1. */
  index(count: number): number {
    return Math.floor(this.uniform(0, count));
  }

  chance(probability: number): boolean {
    return this.uniform() < probability;
  }

  pick<T>(items: ArrayLike<T>): T {
    return items[this.index(items.length)];
  }

  /** Marsaglia's polar method. */
  normal(): number {
    for (;;) {
      const x = this.uniform(-1, 1);
      const square = x * x + this.uniform(-1, 1) ** 2;
      if (square > 0 && square < 1) return x * Math.sqrt((-2 * Math.log(square)) / square);
    }
  }

  /**
   * Exact for small means; above them a normal with the Poisson's skew (Cornish-Fisher). What it takes from the stream
   * does not depend on the mean, so two scans that differ by a lesion have the same noise.
   */
  poisson(mean: number): number {
    const z = this.normal();
    let rest = this.uniform();
    if (mean >= 50) return Math.max(0, Math.round(mean + Math.sqrt(mean) * z + (z * z - 1) / 6));
    let count = 0;
    for (let mass = Math.exp(-mean); rest > mass && mass > 0; mass *= mean / ++count) rest -= mass;
    return count;
  }
}
