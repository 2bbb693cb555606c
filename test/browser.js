import { decode } from "fast-png";
import { chromium } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { installed } from "./helpers.js";

export const chromiumPath = process.env.DESTREAK_CHROMIUM ?? installed("chromium", "chromium-browser", "google-chrome");

/** Gives the function that opens a page. Each page lists its `requests`, and a fault in one fails the test. */
export function withBrowser(...flags) {
  let browser;
  const faults = [];
  beforeAll(async () => {
    const args = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-quic", ...flags];
    browser = await chromium.launch({ executablePath: chromiumPath, args });
  });
  afterEach(async () => {
    await Promise.all(browser.contexts().map((context) => context.close()));
    expect(faults.splice(0)).toEqual([]);
  });
  afterAll(() => browser?.close());
  return async (url, options = {}) => {
    const context = await browser.newContext({ viewport: { width: 1280, height: 720 }, ...options });
    context.setDefaultTimeout(120000);
    const page = Object.assign(await context.newPage(), { requests: [] });
    context.on("request", (request) => page.requests.push(request));
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    await page.goto(url);
    return page;
  };
}

/** Waits until the page has drawn what it was told. */
export const drawn = (page) =>
  page.evaluate(async () => {
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  });

/** A list of terms, as an object. */
export async function termsIn(page, selector) {
  await drawn(page);
  return page.$$eval(`${selector} dt`, (terms) =>
    Object.fromEntries(terms.map((term) => [term.textContent, term.nextElementSibling.textContent])),
  );
}

/** Gives the colour at any point of what is on the screen now. */
export async function screenOf(page) {
  await drawn(page);
  const { data, width, channels } = decode(await page.screenshot());
  return (x, y) => [...data.subarray((Math.round(y) * width + Math.round(x)) * channels).subarray(0, 3)];
}
