import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { parseMultipart } from "@remix-run/multipart-parser";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { convert, info, metal, readScan } from "../dist/index.js";
import { Instance } from "../src/formats/dicom/instance.ts";
import { paperMetalCase } from "../src/simulation/paper-protocol.ts";
import { Random } from "../src/volume/random.ts";
import { body, describeWith, freePort, installed, saveSlices, scratch, shared, start, startServer } from "./helpers.js";

const path = scratch();
const filesIn = (folder) => readdirSync(folder).map((name) => readFileSync(`${folder}/${name}`));
const uidsOf = (bytes) =>
  ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"].map((name) => new Instance(bytes).text(name));
const value = (text) => ({ Value: [text] });

beforeAll(() => saveSlices(path("scan"), [body(1), paperMetalCase(body(2), new Random(1)).artifact, body(3)]));
afterEach(() => vi.unstubAllEnvs());

describe("on a server that misbehaves", () => {
  const servers = [];
  afterEach(() => {
    for (const server of servers.splice(0)) server.close().closeAllConnections();
  });

  /** Holds the scan, and gives two results a page. `meddle` may answer a request in its stead, and says so. */
  async function mock(meddle = () => false) {
    const files = new Map(filesIn(path("scan")).map((bytes) => [uidsOf(bytes)[2], bytes]));
    const [study, series] = uidsOf([...files.values()][0]);
    const pacs = { requests: [], stored: new Map(), refuses: () => false };
    const server = createServer(async (request, response) => {
      const { pathname, searchParams } = new URL(request.url, "http://mock");
      const received = await buffer(request);
      pacs.requests.push(request);
      const page = (all) => {
        const some = all.slice(Number(searchParams.get("offset"))).slice(0, 2);
        response.writeHead(some.length > 0 ? 200 : 204).end(some.length > 0 ? JSON.stringify(some) : undefined);
      };
      if (request.method === "POST") {
        const boundary = request.headers["content-type"].split("boundary=")[1];
        const [failed, stored] = [[], []];
        for (const { bytes } of parseMultipart(received, { boundary })) {
          const uid = uidsOf(bytes)[2];
          const list = pacs.refuses(new Instance(bytes).text("InstanceNumber")) ? failed : stored;
          list.push({ "00081155": value(uid), "00081197": value(0xa700) });
          if (list === stored) pacs.stored.set(uid, bytes);
        }
        if (meddle(request, response)) return;
        const report = { "00081198": { Value: failed }, "00081199": { Value: stored } };
        response.writeHead(failed.length === 0 ? 200 : stored.length === 0 ? 409 : 202).end(JSON.stringify(report));
      } else if (meddle(request, response)) return;
      else if (pathname.endsWith("/series"))
        page(pathname.includes(study) ? [{ "0020000E": value(series), "00201209": value(3) }] : []);
      else if (pathname.endsWith("/instances")) page([...files.keys()].map((uid) => ({ "00080018": value(uid) })));
      else {
        response.writeHead(200, { "content-type": 'multipart/related; type="application/dicom"; boundary="b"' });
        response.end(
          Buffer.concat([
            Buffer.from("--b\r\nContent-Type: application/dicom\r\n\r\n"),
            files.get(pathname.split("/").at(-1)),
            Buffer.from("\r\n--b--"),
          ]),
        );
      }
    });
    servers.push(server);
    await once(server.listen(0, "127.0.0.1"), "listening");
    const root = `http://127.0.0.1:${server.address().port}`;
    return Object.assign(pacs, { root, study: `${root}/studies/${study}` });
  }
  const seriesIn = ({ stored }) => new Set([...stored.values()].map((bytes) => uidsOf(bytes)[1])).size;

  test("pages are followed, and a busy reply, a cut one and a time-out are retried", async () => {
    vi.stubEnv("DESTREAK_DICOMWEB_TIMEOUT", "2");
    const faults = [
      (response) => response.writeHead(503).end(),
      () => {},
      (response) => response.writeHead(200, { "content-length": 99 }).write("-", () => response.destroy()),
    ];
    const pacs = await mock((request, response) => {
      const fault = /instances\/\d/.test(request.url) && faults.pop();
      if (fault) fault(response);
      return fault;
    });
    expect(await readScan(pacs.study)).toEqual(await readScan(path("scan")));
    await expect(readScan(`${pacs.root}/studies/1.2`)).rejects.toThrow(/has no such study/);
    await expect(readScan(pacs.root)).rejects.toThrow(/must end in \/studies\/UID/);
  });

  test("a list that lacks instances, or a login page, is an error and not a shorter scan", async () => {
    const short = await mock(
      (request, response) => /instances\?.*offset=2/.test(request.url) && response.writeHead(204).end(),
    );
    await expect(readScan(short.study)).rejects.toThrow(/lists 2 of a series' 3 instances/);
    const login = await mock((_, response) => response.end("<html>Jane Roe</html>"));
    await expect(readScan(login.study)).rejects.toThrow(/reply is not DICOM JSON; check the service's root$/);
  });

  test("credentials go to their own origin alone, and into no message", async () => {
    vi.stubEnv("DESTREAK_DICOMWEB_TOKEN", "s3cret");
    const other = await mock();
    const redirecting = await mock((request, response) =>
      response.writeHead(307, { location: other.root + request.url }).end(),
    );
    await convert({ input: redirecting.study, output: other.root });
    const sent = ({ requests }) => [...new Set(requests.map(({ headers }) => headers.authorization))];
    expect([sent(redirecting), sent(other), other.stored.size]).toEqual([["Bearer s3cret"], [undefined], 3]);
    await expect(convert({ input: path("scan"), output: redirecting.root })).rejects.toThrow(/another origin/);

    const refusing = await mock((_, response) => response.writeHead(401).end("s3cret"));
    for (const [url, message] of [
      [refusing.study, /HTTP 401/],
      [refusing.study.replace("//", "//me:s3cret@"), /no credentials/],
    ]) {
      const { stderr } = await start(["metal", url, "-o", path("never")]).done;
      expect(stderr).toMatch(message);
      expect(stderr).not.toContain("s3cret");
    }
  });

  test("a lost reply, a partly accepted series and a second run all end in one whole series", async () => {
    let isFirst = true;
    const pacs = await mock((_, response) => {
      const isLost = isFirst;
      isFirst = false;
      return isLost && response.destroy();
    });
    const options = { method: "li", input: path("scan"), output: pacs.root };
    pacs.refuses = (number) => number === "2";
    await expect(metal(options)).rejects.toThrow(/stored 2 of 3 slices, and refused others \(reason 0xa700\)/);
    pacs.refuses = () => false;
    await metal(options);
    expect([pacs.stored.size, seriesIn(pacs)]).toEqual([3, 1]);
    await metal({ ...options, method: "nmar" });
    expect([pacs.stored.size, seriesIn(pacs)]).toEqual([6, 2]);
  });

  test("a job that fails sends nothing", async () => {
    const pacs = await mock();
    const controller = new AbortController();
    const onProgress = ({ done }) => done === 2 && controller.abort();
    await expect(
      metal({ method: "li", input: path("scan"), output: pacs.root, signal: controller.signal, onProgress }),
    ).rejects.toThrow(/abort/);
    expect(pacs.requests).toEqual([]);
  });
});

const PLUGIN = "/usr/share/orthanc/plugins/libOrthancDicomWeb.so";

describeWith(existsSync(PLUGIN) && installed("Orthanc"), "DICOMweb, on Orthanc with its plug-in", () => {
  let [root, stop] = [];
  const ask = (route, init) =>
    fetch(root + route, { ...init, headers: { authorization: `Basic ${btoa("me:s3cret")}` } });
  beforeAll(async () => {
    const HttpPort = await freePort();
    const folders = { StorageDirectory: path("orthanc"), IndexDirectory: path("orthanc") };
    const access = {
      RemoteAccessAllowed: false,
      DicomServerEnabled: false,
      AuthenticationEnabled: true,
      RegisteredUsers: { me: "s3cret" },
    };
    writeFileSync(path("orthanc.json"), JSON.stringify({ HttpPort, ...folders, ...access, Plugins: [PLUGIN] }));
    stop = await startServer(installed("Orthanc"), [path("orthanc.json")], /Orthanc has started/);
    root = `http://127.0.0.1:${HttpPort}`;
  });
  afterAll(() => stop?.());

  test("a series is cleaned from its URL back to the server, into its own study, once", async () => {
    const folder = process.env.DESTREAK_DATA ? shared("ct/dicom/spine-rods") : path("scan");
    const files = filesIn(folder);
    for (const body of files) expect((await ask("/instances", { method: "POST", body })).status).toBe(200);
    const [study, series] = uidsOf(files[0]);
    const studyUrl = `${root}/dicom-web/studies/${study}`;
    await expect(info({ input: studyUrl })).rejects.toThrow(/HTTP 401/);
    vi.stubEnv("DESTREAK_DICOMWEB_USER", "me");
    vi.stubEnv("DESTREAK_DICOMWEB_PASSWORD", "s3cret");

    const { status, stderr } = await start(["metal", studyUrl, "-o", `${root}/dicom-web`, "--method", "li"]).done;
    expect(status, stderr).toBe(0);
    await metal({ method: "li", input: `${studyUrl}/series/${series}`, output: `${root}/dicom-web/` });
    const all = await (await ask(`/dicom-web/studies/${study}/series`)).json();
    const derived = all.filter((one) => one["0020000E"].Value[0] !== series);
    expect(derived).toMatchObject([
      { "0008103E": value("destreak metal li, not for diagnosis"), "00201209": value(files.length) },
    ]);

    await expect(readScan(studyUrl)).rejects.toThrow(/holds 2 series; choose one with --series/);
    await metal({ method: "li", input: folder, output: path("local") });
    const [remote, local] = [
      await readScan(studyUrl, { series: `${derived[0]["00200011"].Value[0]}` }),
      await readScan(path("local")),
    ];
    expect(
      Buffer.concat(remote.slices.map(({ buffer }) => Buffer.from(buffer))).equals(
        Buffer.concat(local.slices.map(({ buffer }) => Buffer.from(buffer))),
      ),
    ).toBe(true);
  });
});
