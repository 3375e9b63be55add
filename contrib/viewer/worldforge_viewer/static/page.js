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
  const main = report.querySelector("main");
  if (!main) return;
  report.querySelector(".verdict")?.remove();
  Object.assign(main.style, { maxWidth: "none", padding: "0", display: "flow-root" });
  new ResizeObserver(() => (frame.height = main.offsetHeight + 1)).observe(main);
}

for (const frame of document.querySelectorAll("iframe.report")) {
  frame.addEventListener("load", () => blendIn(frame));
  if (frame.contentDocument.readyState === "complete") blendIn(frame);
}

keepLive();
