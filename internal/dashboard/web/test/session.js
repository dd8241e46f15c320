// What the browser tests share. test/peers/browser starts their cluster.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { after } from "node:test";
import { chromium } from "playwright-core";

const { PROA, CHROMIUM, PROA_SCREENSHOTS } = process.env;

export const kubectl = (...args) => execFileSync(PROA, ["kubectl", ...args]);

export const browser = await chromium.launch({ executablePath: CHROMIUM });
after(() => browser.close());

/** Starts `proa dashboard`, and returns it with its link. */
export async function serve() {
  const server = spawn(PROA, ["dashboard", "-o", "json"], { stdio: ["ignore", "pipe", "inherit"] });
  const [printed] = await once(server.stdout, "data");
  return { server, link: JSON.parse(printed).url };
}

export const newPage = () => browser.newPage({ viewport: { width: 1280, height: 760 } });

/** Opens a link in a browser of its own. check fails if the page has had an error, or has asked anyone else. */
export async function visit(link, page) {
  page ??= await newPage();
  const faults = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === new URL(link).origin || faults.push(request.url()));
  await page.goto(link);
  return {
    page,
    sees: (text, within = page) => within.getByText(text).first().waitFor(),
    check: () => assert.deepEqual(faults, []),
    shoot: async (name) => PROA_SCREENSHOTS && page.screenshot({ path: `${PROA_SCREENSHOTS}/${name}.png` }),
  };
}
