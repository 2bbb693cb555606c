import { UsageError } from "../../volume/errors.ts";

export const isUrl = (path: string) => /^https?:\/\//i.test(path);

export interface Address {
  /** The service's root, without a slash at its end. */
  root: string;
  study?: string;
  series?: string;
}

/** These errors do not repeat the URL, which may hold a secret. */
export function addressOf(text: string): Address {
  if (!URL.canParse(text)) throw new UsageError("a DICOMweb URL is not valid");
  const { origin, pathname, username, password, search, hash } = new URL(text);
  if (username || password || search || hash) {
    throw new UsageError(
      "a DICOMweb URL may hold no credentials and no query; set DESTREAK_DICOMWEB_TOKEN, or DESTREAK_DICOMWEB_USER and DESTREAK_DICOMWEB_PASSWORD",
    );
  }
  const [, base, study, series] = pathname.match(
    /^(.*?)(?:\/studies(?:\/([\d.]+)(?:\/series\/([\d.]+))?)?)?\/*$/,
  ) as string[];
  return { root: origin + base, study, series };
}

/** The Authorization header for a server. With `input` on another one, that one's credentials are not lent to it. */
export function authorizationFor(url: string, role: "input" | "output", input?: string): string | undefined {
  const from = (prefix: string) => {
    const [token, user, password = ""] = ["TOKEN", "USER", "PASSWORD"].map((name) => process.env[prefix + name]);
    if (token && !/^[!-~]+$/.test(token.trim()))
      throw new UsageError(`${prefix}TOKEN holds a space or a strange character`);
    return token
      ? `Bearer ${token.trim()}`
      : user
        ? `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`
        : undefined;
  };
  const isElsewhere = input !== undefined && isUrl(input) && new URL(input).origin !== new URL(url).origin;
  return (
    (role === "output" ? from("DESTREAK_DICOMWEB_OUT_") : undefined) ??
    (isElsewhere ? undefined : from("DESTREAK_DICOMWEB_"))
  );
}
