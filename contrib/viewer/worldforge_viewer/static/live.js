// Fetches the page again and swaps its `data-live` parts: when a filter changes, and, while the
// page has a `data-poll`, by the clock. The server renders everything, so a reload shows the same.

import { RETRY_MS, ask, showProblem } from "./fetching.js";

// Resting for a multiple of an answer's time leaves the processor to a running evaluation.
const REST_FACTOR = 15;
const LONGEST_REST_MS = 10_000;
const AGE_WORTH_SAYING_S = 5;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const phaseOf = (page) => page.querySelector("[data-poll]")?.dataset.poll;
const layoutOf = (page) => [phaseOf(page), ...all("[data-live]", page).map(({ id }) => id)].join();
const isWaiting = () => document.querySelector("[data-waiting]") !== null;
const offline = document.getElementById("offline");
const main = document.getElementById("main");

const lastHtml = new Map();
let shown;
let latestRefresh = 0;
let timer;

function swap(fresh) {
  if (lastHtml.get(fresh.id) === fresh.innerHTML) return;
  lastHtml.set(fresh.id, fresh.innerHTML);
  const old = document.getElementById(fresh.id);
  const focused = document.activeElement.id;
  const scrolled = all(".scroll", old).map((box) => [box.scrollLeft, box.scrollTop]);
  old.replaceWith(fresh);
  dispatchEvent(new Event("swapped"));
  all(".scroll", fresh).forEach((box, index) => box.scrollTo(...(scrolled[index] ?? [0, 0])));
  document.getElementById(focused)?.focus({ preventScroll: true });
}

// The server answers with no content if the page shows the log as it still is.
async function refresh() {
  clearTimeout(timer);
  const [turn, address, at] = [++latestRefresh, location.href, performance.now()];
  const known = address === shown.address && !isWaiting() ? shown.version : "none";
  try {
    const headers = { Accept: "text/html", "X-Shown-Version": known };
    const text = await (await ask(address, { headers, anyPage: true })).body.text();
    if (turn !== latestRefresh) return;
    if (text) {
      const page = new DOMParser().parseFromString(text, "text/html");
      if (layoutOf(page) !== layoutOf(document)) return location.reload();
      shown.version = page.getElementById("main").dataset.version;
      all("[data-live]", page).forEach(swap);
    }
    shown = { ...shown, address, at };
    showProblem(offline, null);
  } catch (error) {
    if (turn !== latestRefresh) return;
    showProblem(offline, error);
  }
  planRefresh(performance.now() - at);
}

function planRefresh(took) {
  if (!phaseOf(document) && offline.hidden) return;
  const rest = Math.max(RETRY_MS, Math.min(REST_FACTOR * took, LONGEST_REST_MS));
  const wake = () => (document.hidden ? (timer = setTimeout(wake, RETRY_MS)) : refresh());
  timer = setTimeout(wake, isWaiting() && offline.hidden ? 0 : rest);
}

function showAge() {
  const seconds = Math.round((performance.now() - shown.at) / 1000);
  const age = seconds < AGE_WORTH_SAYING_S ? "Live" : `As of ${seconds} s ago`;
  document.getElementById("age").textContent = age;
}

// Change some parameters of the address. The others, such as the ticked runs, stay.
function go(change, { replace = false } = {}) {
  const address = new URL(location);
  change(address.searchParams);
  history[replace ? "replaceState" : "pushState"](null, "", address);
  return refresh();
}

const put = (query, name, value) => (value ? query.set(name, value) : query.delete(name));

function followFilters(form) {
  let lastChanged;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    // Back undoes a whole search, not its last letter.
    const replace = target === lastChanged && target.type === "search";
    go((query) => [put(query, "page"), put(query, target.name, target.value)], { replace });
    lastChanged = target;
  });
  addEventListener("change", ({ target }) => {
    if (!target.matches("#runs [type=checkbox]")) return;
    const change = target.checked ? "append" : "delete";
    go((query) => query[change]("run", target.value), { replace: true });
  });
  addEventListener("click", async (event) => {
    const link = event.target.closest("a[data-in-place]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    lastChanged = null;
    const wanted = new URL(link.href).searchParams;
    await go((query) => ["sort", "page"].forEach((name) => put(query, name, wanted.get(name))));
    if (link.dataset.inPlace === "top") form.scrollIntoView();
  });
  addEventListener("popstate", () => {
    const query = new URLSearchParams(location.search);
    for (const field of form.elements) field.value = query.get(field.name) ?? "";
    lastChanged = null;
    refresh();
  });
}

export function keepLive() {
  shown = { address: location.href, version: main.dataset.version, at: 0 };
  for (const part of all("[data-live]")) lastHtml.set(part.id, part.innerHTML);
  all("form[data-filter]").forEach(followFilters);
  planRefresh(0);
  if (phaseOf(document)) {
    showAge();
    setInterval(showAge, 1000);
  }
}
