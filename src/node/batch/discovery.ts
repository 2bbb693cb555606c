import { readdir, realpath, stat } from "node:fs/promises";
import { basename, dirname, join, sep } from "node:path";
import { indexImages } from "../../formats/dicom/folder.ts";
import { bySeries } from "../../formats/dicom/series.ts";
import { entriesAt, ZIP_NAME } from "../io/entries.ts";
import { withFile } from "../io/files.ts";
import { rawFormatOf, withScan } from "../io/read-scan.ts";

/** One scan of a cohort. Its paths are relative to the cohort's folder. */
export interface FoundScan {
  /** Of its output. */
  name: string;
  /** One volume file, or the files and zips that hold a series. */
  files: string[];
  series?: string;
  slices: number;
  /** Why it cannot be read, if that is known already. */
  fault?: string;
}

interface Series extends FoundScan {
  number: string;
  instances: Set<string>;
}

/** Every CT series and volume file under a folder, by name. What cannot be read is listed with its cause. */
export async function findScans(root: string, signal?: AbortSignal): Promise<FoundScan[]> {
  const others: FoundScan[] = [];
  const series: Series[] = [];
  const orFault = (name: string, work: () => Promise<void>) =>
    withFile("", work).catch((error: Error) => {
      signal?.throwIfAborted();
      others.push({ name, files: [], slices: 0, fault: error.message });
    });

  const addSeries = async (name: string, files: string[]) => {
    const { entries, close } = await entriesAt(root, files);
    const images = await indexImages(entries, signal).finally(close);
    for (const members of bySeries(images.filter(({ isCtSlice }) => isCtSlice))) {
      const [{ seriesUid, seriesNumber }] = members;
      const own = ZIP_NAME.test(files[0]) ? files : members.map(({ name }) => name);
      const slices = members.reduce((sum, { planes }) => sum + (Array.isArray(planes) ? planes.length : 1), 0);
      const instances = new Set(members.map(({ uid }) => uid));
      // A CD may spread one series over folders. A second copy of it is a scan of its own.
      const rest = series.find(
        (other) =>
          other.series === seriesUid &&
          dirname(other.files[0]) !== dirname(own[0]) &&
          dirname(dirname(other.files[0])) === dirname(dirname(own[0])) &&
          ![...instances].some((uid) => other.instances.has(uid)),
      );
      if (!rest) series.push({ name, files: own, series: seriesUid, number: seriesNumber, slices, instances });
      else {
        const merged = { name: dirname(name), files: [...rest.files, ...own], slices: rest.slices + slices };
        Object.assign(rest, merged, { instances: new Set([...rest.instances, ...instances]) });
      }
    }
  };

  const walk = async (folder: string, above: string[]) => {
    const place = await realpath(join(root, folder));
    if (above.includes(place)) return;
    const loose: string[] = [];
    for (const name of (await readdir(place)).filter((name) => !name.startsWith(".")).sort()) {
      const path = join(folder, name);
      await orFault(path, async () => {
        const kind = await stat(join(root, path));
        if (kind.isDirectory()) await walk(path, [...above, place]);
        else if (kind.isFile() && ZIP_NAME.test(name)) await addSeries(path.replace(ZIP_NAME, ""), [path]);
        else if (kind.isFile() && rawFormatOf(name)) others.push(await volumeAt(root, path));
        else if (kind.isFile()) loose.push(path);
      });
    }
    if (loose.length > 0) await orFault(folder, () => addSeries(folder, loose));
  };
  await withFile(root, () => walk(".", []));
  return named(series, others);
}

async function volumeAt(root: string, path: string): Promise<FoundScan> {
  const slices = await withScan(join(root, path), {}, async ({ placement }) => placement.positions.length);
  // We write each of these formats as one file.
  return { name: path.replace(/\.nhdr$/i, ".nrrd").replace(/\.mhd$/i, ".mha"), files: [path], slices };
}

/** A series takes its folder's name if it is alone there. If not, it gets a folder of its own inside. */
function named(series: Series[], others: FoundScan[]): FoundScan[] {
  const all = [...series, ...others];
  const own = series.map((one): FoundScan => {
    const { name, number, instances: _, ...scan } = one;
    const isAlone = name !== "." && !all.some((other) => other !== one && `${other.name}${sep}`.startsWith(name + sep));
    const isNumbered = number && series.filter((other) => other.name === name && other.number === number).length === 1;
    return { ...scan, name: isAlone ? name : join(name, `series-${isNumbered ? number : scan.series}`) };
  });
  const scans = [...own, ...others].sort((a, b) => (a.name < b.name ? -1 : a.name > b.name ? 1 : 0));
  return scans.map((scan, i) =>
    scan.name === scans[i - 1]?.name && !scan.fault
      ? { ...scan, fault: `${basename(scan.files[0])} would be written over another scan's output; rename one` }
      : scan,
  );
}
