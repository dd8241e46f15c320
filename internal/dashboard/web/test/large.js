// The times are reported, and not judged: the machine may be busy.
import assert from "node:assert/strict";
import { test } from "node:test";
import { newPage, serve, visit } from "./session.js";

test("a large cluster", async (t) => {
  const timed = async (what, work) => {
    const began = performance.now();
    const result = await work();
    t.diagnostic(`${what}: ${Math.round(performance.now() - began)} ms`);
    return result;
  };
  const blank = await newPage(); // so that the browser's own start is not counted
  const { page, sees, check, shoot } = await timed("from the command to the causes", async () => {
    const { server, link } = await serve();
    t.after(() => server.kill());
    const visitor = await visit(link, blank);
    await visitor.sees("3 causes of trouble");
    return visitor;
  });
  await timed("a reload", () => page.reload().then(() => sees("3 causes of trouble")));
  await timed("nodes", () => page.keyboard.press("2").then(() => sees("100 of 1000")));
  await shoot("large");
  await timed("pods", () => page.keyboard.press("4").then(() => sees("100 of 10000")));
  await timed("a filter", () => page.getByRole("searchbox").fill("app-42-").then(() => sees("default/app-42-")));
  await timed("why, with scores", () => page.getByRole("link", { name: "default/app-42-" }).first().click().then(() => sees("NodeResourcesFit")));
  assert.ok((await page.locator("*").count()) < 5000);
  check();
});
