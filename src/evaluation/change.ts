/** What a correction did to a scan. */
export interface Change {
  slices: number;
  changedSlices: number;
  /** Over all voxels of the slices that changed. */
  rmsChangeHu: number;
  largestChangeHu: number;
}

export class ChangeTally {
  private slices = 0;
  private changedSlices = 0;
  private meanSquares = 0;
  private largest = 0;

  add(before: Float32Array, after: Float32Array): void {
    this.slices++;
    if (before === after) return;
    let squares = 0;
    for (let i = 0; i < before.length; i++) {
      const change = Math.abs(after[i] - before[i]);
      squares += change * change;
      if (change > this.largest) this.largest = change;
    }
    if (squares > 0) this.changedSlices++;
    this.meanSquares += squares / before.length;
  }

  get change(): Change {
    const { slices, changedSlices, meanSquares, largest } = this;
    return {
      slices,
      changedSlices,
      rmsChangeHu: Math.sqrt(meanSquares / (changedSlices || 1)),
      largestChangeHu: largest,
    };
  }
}

type Scaled = Change & { calibrated: boolean };

export function describeChange({ slices, changedSlices, rmsChangeHu, largestChangeHu, calibrated }: Scaled): string {
  const unit = calibrated ? "grey values" : "HU";
  const amount = `, by ${rmsChangeHu.toFixed(1)} ${unit} RMS and at most ${Math.round(largestChangeHu)}`;
  return `changed ${changedSlices} of ${slices} slices${changedSlices > 0 ? amount : ""}`;
}

export function changeFacts(action: string, change: Scaled): Record<string, string> {
  return { Method: action, Result: describeChange(change) };
}
