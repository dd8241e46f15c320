import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import axe from "axe-core";
import { kubectl, serve, visit } from "./session.js";

const { server, link } = await serve();
after(() => server.kill());
const { page, sees, check, shoot } = await visit(link);
const panel = page.getByRole("dialog");
const row = (name) => page.getByRole("row").filter({ hasText: name });
const show = (view) => page.getByRole("navigation").getByRole("link", { name: view }).click();

/** Holds the page to WCAG's rules, in light and in dark. */
async function inspect(name) {
  await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => axe.run({ runOnly: ["wcag2a", "wcag2aa"] }));
    await shoot(`${name}-${colorScheme}`);
    assert.deepEqual(violations.map((v) => `${v.id}: ${v.nodes[0].html}`), [], colorScheme);
  }
}

test("the first page has each cause, with its evidence", async () => {
  await sees("3 causes of trouble");
  await sees("fatal: dial tcp orders-db:5432");
  await sees("has app=storefront, not app=store-front");
  await sees("needs 900 CPU");
  assert.equal(new URL(page.url()).hash, "");
  await inspect("trouble");
});

test("the link works once, and its browser stays signed in", async () => {
  await (await visit(link)).sees("not signed in");
  await page.reload();
  await sees("causes of trouble");
});

test("nodes show their pods and room, and a pod its scores", async () => {
  await show("Nodes");
  await sees(/ of \d+ free/);
  assert.equal(await page.getByRole("article").count(), 3);
  await inspect("nodes");
  await page.getByRole("link", { name: /shop\/storefront.*Running/ }).first().click();
  await sees("NodeResourcesFit (1)", panel);
  assert.equal(await panel.getByRole("img", { name: /scores \d+/ }).count(), 3);
  await inspect("scores");
  await panel.getByRole("button", { name: "Close" }).click();
});

test("the keyboard alone gets from a workload to why, and back", async () => {
  await panel.waitFor({ state: "hidden" });
  await page.keyboard.press("3");
  await row("shop/checkout").waitFor();
  await inspect("workloads");
  await page.keyboard.press("/");
  await page.keyboard.type("checkout");
  await row("shop/storefront").waitFor({ state: "detached" });
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await sees("exit code 1", panel);
  await page.keyboard.press("Escape");
  await panel.waitFor({ state: "hidden" });
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "Why?");
  await page.getByRole("searchbox").fill("");
});

test("a rollout moves on the page", async () => {
  await row("shop/storefront").getByText("9/9").waitFor();
  kubectl("set", "image", "-n", "shop", "deployment/storefront", "main=127.0.0.1:1/none:2");
  await row("shop/storefront").getByRole("img", { name: "0 new and ready, 5 new and not ready, 7 old" }).waitFor();
  await shoot("rollout");
  kubectl("rollout", "undo", "-n", "shop", "deployment/storefront");
  await row("shop/storefront").getByRole("img", { name: "9 new and ready, 0 new and not ready, 0 old" }).waitFor();
});

test("HTML and escapes in logs and Events are text, and no Secret shows", async () => {
  await show("Pods");
  await page.getByRole("link", { name: /^shop\/greeter/ }).click();
  await sees("<img src=x onerror=window.broken=1> \\x1b[31mred", panel);
  await page.keyboard.press("Escape");
  await show("Events");
  await page.getByRole("searchbox").fill("bold");
  await sees("<script>window.broken = 1</script>");
  await page.getByRole("link", { name: "Secret shop/payment" }).click();
  await sees("It exists", panel);
  assert.doesNotMatch(await page.content(), /hunter2|aHVudGVyMg/);
  assert.equal(await page.evaluate(() => window.broken), undefined);
  await page.keyboard.press("Escape");
  await page.getByRole("searchbox").fill("");
  await sees("Started");
  await inspect("events");
});

test("a definition shows its versions, and that its conversion has broken", async () => {
  await show("CRDs");
  await sees("An object reads in every version");
  await sees("storage, deprecated");
  const conversion = { strategy: "Webhook", webhook: { conversionReviewVersions: ["v1"], clientConfig: { service: { namespace: "shop", name: "convert" } } } };
  kubectl("patch", "crd", "coupons.example.com", "--type=merge", "-p", JSON.stringify({ metadata: { annotations: null }, spec: { conversion } }));
  await sees("Reading v2 fails");
  await inspect("definitions");
  await page.getByRole("link", { name: /^Why is/ }).click();
  await sees(/Service shop\/convert does not exist/, panel);
});

test("Ctrl-C stops it cleanly, and the page says so", async () => {
  check();
  server.kill("SIGINT");
  assert.deepEqual(await once(server, "exit"), [0, null]);
  await sees("does not answer");
});
