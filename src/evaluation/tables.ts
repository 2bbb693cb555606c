import { quantile } from "../volume/vectors.ts";
import { average, meanScore, type Score } from "./metrics.ts";

/** Means over slices, and the standard deviation of the patients' own mean PSNRs. */
export interface Figure {
  psnrDb: number;
  ssim: number;
  spreadDb: number;
  /** The RMS error of the median slice, and of the worst. */
  medianHu: number;
  worstHu: number;
}

export type Printed = Pick<Figure, "psnrDb" | "ssim">;
export type Cell = string | number | Figure | Printed | null;

export interface Table {
  title: string;
  note: string;
  columns: string[];
  /** By the name that each row starts with. */
  rows: Record<string, Cell[]>;
}

export interface Claim {
  claim: string;
  /** The least margin by which it held; below zero if it did not. */
  marginDb: number;
  held: boolean;
}

export interface Findings {
  tables: Table[];
  claims: Claim[];
  /** By file name, what each picture shows. */
  panels: Record<string, string>;
}

export function figureOf(byPatient: Score[][]): Figure {
  const { psnrDb, ssim } = meanScore(byPatient.flat());
  const means = byPatient.map((scores) => meanScore(scores).psnrDb).filter(Number.isFinite);
  const squares = means.reduce((sum, mean) => sum + (mean - average(means)) ** 2, 0);
  const spreadDb = Math.sqrt(squares / Math.max(1, means.length - 1));
  const errors = Float32Array.from(byPatient.flat(), ({ rmseHu }) => rmseHu);
  return { psnrDb, ssim, spreadDb, medianHu: quantile(errors, 0.5), worstHu: quantile(errors, 1) };
}

/** The claim that, in each pair, the first is the better. */
export function claimOf(claim: string, pairs: [Printed, Printed][]): Claim {
  const marginDb = Math.min(...pairs.map(([better, worse]) => better.psnrDb - worse.psnrDb));
  return { claim, marginDb, held: marginDb > 0 };
}

function cellText(cell: Cell): string {
  if (cell === null || typeof cell === "string") return cell ?? "";
  if (typeof cell === "number") return Number.isInteger(cell) ? cell.toLocaleString("en") : cell.toPrecision(3);
  if (cell.psnrDb === Infinity) return "exact";
  const spread = "spreadDb" in cell ? ` ± ${cell.spreadDb.toFixed(1)}` : "";
  return `${cell.psnrDb.toFixed(2)}${spread} / ${cell.ssim.toFixed(3)}`;
}

export function markdownOf(title: string, introduction: string, { tables, claims, panels }: Findings): string {
  const table = (header: string[], rows: string[][]) =>
    [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
  const verdicts = claims.map(({ claim, held, marginDb }) => [claim, held ? "yes" : "no", marginDb.toFixed(2)]);
  const sections = [
    `# ${title}`,
    introduction,
    "## Claims",
    table(["the paper says", "held here", "least margin, dB"], verdicts),
    ...tables.flatMap(({ title, note, columns, rows }) => [
      `## ${title}`,
      note,
      table(
        ["", ...columns],
        Object.entries(rows).map(([name, cells]) => [name, ...cells.map(cellText)]),
      ),
    ]),
    "## Pictures",
    ...Object.entries(panels).map(([file, caption]) => `${caption}\n\n![](${file})`),
  ];
  return `${sections.join("\n\n")}\n`;
}
