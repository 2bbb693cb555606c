import { setTimeout } from "node:timers/promises";
import { InputError, UsageError } from "../../volume/errors.ts";

export interface Reply {
  status: number;
  headers: Headers;
  body: Uint8Array;
}

export const ATTEMPTS = 4;
const FIRST_PAUSE_MS = 400;
const LONGEST_PAUSE_MS = 30000;
const MOST_REDIRECTS = 5;
const DEFAULT_TIMEOUT_SECONDS = 60;
const PASSING_FAULTS = [408, 429, 500, 502, 503, 504];

/** Requests to one DICOMweb service. No message of its holds a credential or anything that the server said. */
export class Client {
  private readonly timeoutSeconds = Number(process.env.DESTREAK_DICOMWEB_TIMEOUT ?? DEFAULT_TIMEOUT_SECONDS);

  constructor(
    private readonly root: string,
    private readonly authorization: string | undefined,
    private readonly signal?: AbortSignal,
  ) {
    if (!(this.timeoutSeconds > 0)) throw new UsageError("DESTREAK_DICOMWEB_TIMEOUT must be a number of seconds");
  }

  /** With a body, a POST. Faults that may pass are retried; any other status but 2xx and `alsoFine` is an error. */
  async request(path: string, headers: Record<string, string>, body?: Blob, alsoFine?: number): Promise<Reply> {
    for (let attempt = 1; ; attempt++) {
      const reply = await this.once(new URL(this.root + path), headers, body).catch((error: Error) => {
        this.signal?.throwIfAborted();
        if (error instanceof InputError) throw error;
        const code = (error.cause as NodeJS.ErrnoException | undefined)?.code ?? "no reply";
        return error.name === "TimeoutError"
          ? `did not answer in ${this.timeoutSeconds} s`
          : `cannot be reached (${code})`;
      });
      if (typeof reply !== "string" && (reply.status < 300 || reply.status === alsoFine)) return reply;
      const fault = typeof reply === "string" ? reply : `answered HTTP ${reply.status}${adviceOn(reply.status)}`;
      if (typeof reply !== "string" && !PASSING_FAULTS.includes(reply.status))
        throw new InputError(`the server ${fault}`);
      if (attempt === ATTEMPTS) throw new InputError(`the server ${fault}, in ${ATTEMPTS} tries`);
      await this.pause(attempt, typeof reply === "string" ? 0 : 1000 * Number(reply.headers.get("retry-after")));
    }
  }

  pause(attempt: number, askedMs = 0): Promise<void> {
    const ms = Math.min(LONGEST_PAUSE_MS, askedMs || FIRST_PAUSE_MS * 2 ** (attempt - 1));
    return setTimeout(ms, undefined, { signal: this.signal });
  }

  private async once(first: URL, headers: Record<string, string>, body?: Blob): Promise<Reply> {
    const controller = new AbortController();
    const timer = globalThis.setTimeout(
      () => controller.abort(new DOMException("", "TimeoutError")),
      1000 * this.timeoutSeconds,
    );
    const signal = AbortSignal.any([controller.signal, ...(this.signal ? [this.signal] : [])]);
    try {
      let [url, authorization] = [first, this.authorization];
      for (let hop = 0; hop <= MOST_REDIRECTS; hop++) {
        const response = await fetch(url, {
          method: body ? "POST" : "GET",
          headers: { ...headers, ...(authorization && { authorization }) },
          redirect: "manual",
          body,
          signal,
        });
        const reply = {
          status: response.status,
          headers: response.headers,
          body: new Uint8Array(await response.arrayBuffer()),
        };
        const location = response.headers.get("location");
        if (!location || ![301, 302, 303, 307, 308].includes(reply.status)) return reply;
        url = new URL(location, url);
        if (url.origin === first.origin) continue;
        if (body)
          throw new InputError("the server redirects the images to another origin, so they were not sent there");
        authorization = undefined;
      }
      throw new InputError("the server redirects in a circle");
    } finally {
      clearTimeout(timer);
    }
  }
}

function adviceOn(status: number): string {
  if (status === 401 || status === 403)
    return "; check DESTREAK_DICOMWEB_TOKEN, or DESTREAK_DICOMWEB_USER and DESTREAK_DICOMWEB_PASSWORD";
  return status === 404 ? "; check the service's root and the UIDs" : "";
}

/** A data set in DICOM's JSON. */
export type JsonDataSet = Record<string, { Value?: unknown[] } | undefined>;

export const textOf = (dataSet: JsonDataSet, tag: string) => `${dataSet?.[tag]?.Value?.[0] ?? ""}`;

/** Undefined for an empty reply. */
export function jsonOf({ body }: Reply): unknown {
  try {
    return body.length > 0 ? JSON.parse(new TextDecoder().decode(body)) : undefined;
  } catch {
    throw new InputError("the server's reply is not DICOM JSON; check the service's root");
  }
}
