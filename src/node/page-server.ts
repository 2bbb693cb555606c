import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { extname } from "node:path";
import { pipeline } from "node:stream/promises";
import { InputError } from "../volume/errors.ts";
import { WEB_FOLDER } from "./io/page-file.ts";

/** The bytes of a name, or undefined if it is not served. */
export type Routes = (name: string) => Promise<Uint8Array[] | undefined>;

const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".css": "text/css",
  ".json": "application/json",
  ".png": "image/png",
  ".wasm": "application/wasm",
};

export const webFile = async (name: string) => [await readFile(new URL(name, WEB_FOLDER))];

/**
 * Serves on loopback, under a path that cannot be guessed, which keeps out this machine's other users. The check of
 * Host keeps out a web site that has pointed its own name at 127.0.0.1.
 */
export async function servePage(routes: Routes, port = 0): Promise<{ url: string; close(): Promise<void> }> {
  const prefix = Buffer.from(`/${randomBytes(18).toString("base64url")}/`);
  const server = createServer(async (request, response) => {
    const asked = Buffer.from((request.url ?? "").split("?")[0]);
    const isOurs =
      /^(127\.0\.0\.1|localhost):\d+$/.test(request.headers.host ?? "") &&
      asked.length >= prefix.length &&
      timingSafeEqual(asked.subarray(0, prefix.length), prefix);
    if (!isOurs || request.method !== "GET") return response.writeHead(403).end();
    const name = asked.subarray(prefix.length).toString() || "index.html";
    const parts = await routes(name).catch(() => undefined);
    if (!parts) return response.writeHead(404).end();
    response.writeHead(200, {
      "Content-Type": TYPES[extname(name)] ?? "application/octet-stream",
      "Content-Length": parts.reduce((sum, { length }) => sum + length, 0),
      "Cache-Control": "no-store",
      "Content-Security-Policy": "frame-ancestors 'none'",
      "Cross-Origin-Resource-Policy": "same-origin",
      "Referrer-Policy": "no-referrer",
      "X-Content-Type-Options": "nosniff",
    });
    // A page that was closed is no fault.
    await pipeline(parts, response).catch(() => {});
  });
  await once(server.listen(port, "127.0.0.1"), "listening").catch((cause) => {
    throw new InputError(`port ${port} is taken or not allowed; choose another`, { cause });
  });
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}${prefix}`,
    async close() {
      const closed = new Promise((done) => server.close(done));
      server.closeAllConnections();
      await closed;
    },
  };
}
