/** The coefficients that best give `targets` from each sample's `terms`: Gauss-Jordan on the normal equations. */
export function leastSquares(terms: number[][], targets: number[], ridge = 0): number[] {
  const unknowns = [...terms[0].keys()];
  let rows = unknowns.map((p) => {
    const row = new Float64Array(unknowns.length + 1);
    row[p] = ridge;
    for (let i = 0; i < terms.length; i++) {
      const sample = terms[i];
      for (let q = 0; q < sample.length; q++) row[q] += sample[p] * sample[q];
      row[sample.length] += sample[p] * targets[i];
    }
    return row;
  });
  for (const k of unknowns) {
    const pivot = rows[k].map((value) => value / rows[k][k]);
    rows = rows.map((row, i) => (i === k ? pivot : row.map((value, j) => value - row[k] * pivot[j])));
  }
  return rows.map((row) => row[unknowns.length]);
}
