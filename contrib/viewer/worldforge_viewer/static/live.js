// Fetches the page again and swaps its `data-live` parts: when a filter changes, and, while the
// page has a `data-poll`, by the clock. The server renders everything, so a reload shows the same.

import { ask, showProblem } from "./fetching.js";

const POLL_MS = 2000;
// Resting this many times as long as an answer took leaves the processor to a running evaluation.
const REST_FACTOR = 40;
const CHECKS_AT_ONCE = 10;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const phaseOf = (page) => page.querySelector("[data-poll]")?.dataset.poll;
const rest = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const report = (error) => showProblem(document.getElementById("offline"), error);

const lastHtml = new Map();
const checked = new Set();
let latestRefresh = 0;

function swap(fresh) {
  if (lastHtml.get(fresh.id) === fresh.innerHTML) return;
  lastHtml.set(fresh.id, fresh.innerHTML);
  const old = document.getElementById(fresh.id);
  const focused = document.activeElement.id;
  const ticked = all("input:checked", old).map((box) => box.id);
  const scrolled = all(".scroll", old).map((box) => [box.scrollLeft, box.scrollTop]);
  old.replaceWith(fresh);
  for (const box of all("input", fresh)) box.checked = ticked.includes(box.id);
  all(".scroll", fresh).forEach((box, index) => box.scrollTo(...(scrolled[index] ?? [0, 0])));
  document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const turn = ++latestRefresh;
  const text = await (await ask(location.href)).text();
  if (turn !== latestRefresh) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  if (phaseOf(page) !== phaseOf(document)) return location.reload();
  all("[data-live]", page).forEach(swap);
  report(null);
  checkChains().catch(report);
}

// A list shows at once what the log states, and then has each run that it shows checked.
async function checkChains() {
  const runs = all("[data-run]").map((row) => row.dataset.run);
  const waiting = runs.filter((run) => !checked.has(run));
  if (!waiting.length) return;
  for (const run of waiting) checked.add(run);
  while (waiting.length) {
    const some = waiting.splice(0, CHECKS_AT_ONCE).map((run) => ["run", run]);
    await ask(`/checks?${new URLSearchParams(some)}`);
  }
  await refresh();
}

async function poll() {
  for (let took = 0; ; ) {
    await rest(Math.max(POLL_MS, REST_FACTOR * took));
    const started = performance.now();
    if (!document.hidden) await refresh().catch(report);
    took = performance.now() - started;
  }
}

function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  refresh().catch(report);
}

function followFilters(form) {
  let lastChanged;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    const address = new URL(location);
    address.searchParams.delete("page");
    if (target.value) address.searchParams.set(target.name, target.value);
    else address.searchParams.delete(target.name);
    // Back undoes a whole search, not its last letter.
    go(address, { replace: target === lastChanged && target.type === "search" });
    lastChanged = target;
  });
  addEventListener("click", (event) => {
    const link = event.target.closest("a[data-in-place]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    lastChanged = null;
    go(link.href);
  });
  addEventListener("popstate", () => {
    const query = new URLSearchParams(location.search);
    for (const field of form.elements) field.value = query.get(field.name) ?? "";
    lastChanged = null;
    refresh().catch(report);
  });
}

export function keepLive() {
  for (const part of all("[data-live]")) lastHtml.set(part.id, part.innerHTML);
  all("form[data-filter]").forEach(followFilters);
  checkChains().catch(report);
  if (phaseOf(document)) poll();
}
