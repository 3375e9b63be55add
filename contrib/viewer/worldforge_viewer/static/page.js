// What every page does: shortcuts, the host's reports in their frames, and staying up to date.

import { keepLive } from "./live.js";

export function isForThePage(event) {
  const isTyping = event.target.matches("select, input:not([type=range], [type=checkbox])");
  return !(isTyping || event.ctrlKey || event.metaKey || event.altKey);
}

addEventListener("keydown", (event) => {
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target || !isForThePage(event)) return;
  event.preventDefault();
  target.focus();
  target.click();
});

// The page around a report has its verdict already, and does the scrolling.
function blendIn(frame) {
  const report = frame.contentDocument;
  const main = report?.readyState === "complete" && report.querySelector("main");
  if (!main || main.style.display) return;
  report.querySelector(".verdict")?.remove();
  Object.assign(main.style, { maxWidth: "none", padding: "0", display: "flow-root" });
  new ResizeObserver(() => (frame.height = main.offsetHeight + 1)).observe(main);
}

const frames = () => document.querySelectorAll("iframe.report");
document.addEventListener("load", () => frames().forEach(blendIn), { capture: true });
frames().forEach(blendIn);

// A cookie has the token by now, and an address that is copied should not.
const address = new URL(location);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

keepLive();
