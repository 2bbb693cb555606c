/** Two points on a ray, from the words of the geometry's documentation alone. */
export function rayOf({ beam, detector, sourceToCenter, sourceToDetector }, degrees, bin) {
  const [cos, sin] = [Math.cos((degrees * Math.PI) / 180), Math.sin((degrees * Math.PI) / 180)];
  const point = (towardsSource, along) => [towardsSource * cos - along * sin, towardsSource * sin + along * cos];
  const u = (bin - (detector.center ?? (detector.bins - 1) / 2)) * detector.spacing * (detector.reversed ? -1 : 1);
  if (beam === "parallel") return [point(1, u), point(0, u)];
  const [depth, along] =
    detector.shape === "flat"
      ? [sourceToDetector, u]
      : [sourceToDetector * Math.cos(u / sourceToDetector), sourceToDetector * Math.sin(u / sourceToDetector)];
  return [point(sourceToCenter, 0), point(sourceToCenter - depth, along)];
}

/** Views, each [row, bin], of balls (x, y, z, radius, attenuation). A parallel or fan beam has one row, at z = 0. */
export function viewsOfBalls(geometry, angles, balls, samples = 2) {
  const { bins, rows = 1, rowCenter = (rows - 1) / 2, spacing, rowSpacing = spacing } = geometry.detector;
  return angles.map((angle) => {
    const view = new Float32Array(rows * bins);
    for (let sample = 0; sample < bins * samples; sample++) {
      const [[x, y], [toX, toY]] = rayOf(geometry, angle, (sample + 0.5) / samples - 0.5);
      for (let row = 0; row < rows; row++) {
        const [dx, dy, dz] = [toX - x, toY - y, (row - rowCenter) * rowSpacing];
        for (const ball of balls) {
          const [px, py, pz] = [ball.x - x, ball.y - y, ball.z ?? 0];
          const missed =
            px * px + py * py + pz * pz - (px * dx + py * dy + pz * dz) ** 2 / (dx * dx + dy * dy + dz * dz);
          view[row * bins + Math.floor(sample / samples)] +=
            (2 * ball.attenuation * Math.sqrt(Math.max(0, ball.radius ** 2 - missed))) / samples;
        }
      }
    }
    return view;
  });
}
