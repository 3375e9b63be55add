// The time line, and the keys and controls that move it. The address keeps the step.

import { isForThePage } from "./page.js";
import { Side } from "./side.js";

const ADDRESS_DELAY_MS = 350; // Safari refuses more than 100 changes in 30 seconds.
// A frame that is late holds the episode up, and is not skipped.
const LONGEST_TICK_MS = 50;

const nextFrame = () => new Promise(requestAnimationFrame);

class Player {
  #sides;
  #controls;
  #position = 0;
  #playing = null;
  #drawing = null;
  #isStale = false;
  #addressTimer = null;

  constructor(sides, transport) {
    this.#sides = sides;
    this.#controls = transport.elements;
    this.last = Math.max(...sides.map((side) => side.last));
    this.unit = [...new Set(sides.map((side) => side.unit))].join(" or ");
    const { play, position, speed } = this.#controls;
    position.max = this.last;
    if (this.last < 40) speed.value = this.last < 15 ? "2" : "5";
    this.usualSpeed = speed.value;
    position.addEventListener("input", () => this.seek(position.valueAsNumber));
    play.addEventListener("click", () => this.toggle());
    for (const { panel } of sides) panel.addEventListener("toggle", () => this.#openCall(panel.open));
    addEventListener("keydown", (event) => this.#onKey(event));
    addEventListener("hashchange", ({ newURL }) => this.#followAddress(newURL));
    speed.addEventListener("change", () => this.#keepInAddress());
    addEventListener("click", ({ target }) => this.#passPlace(target.closest("a[data-keeps]")));
    transport.hidden = false;
  }

  start() {
    for (const side of this.#sides) side.start(this);
    const hasPlace = this.#followAddress();
    const isStill = matchMedia("(prefers-reduced-motion)").matches || this.#sides[0].panel.open;
    if (!hasPlace && !isStill) this.toggle();
  }

  seek(position) {
    this.#pause();
    this.#moveTo(Math.round(position));
  }

  redraw() {
    return this.#moveTo(this.#position);
  }

  toggle() {
    if (this.#playing) this.#pause();
    else this.#play();
  }

  async #play() {
    const turn = (this.#playing = Symbol());
    this.#controls.play.textContent = "Pause";
    document.body.classList.add("playing");
    let exact = this.#position < this.last ? this.#position : 0;
    await this.#moveTo(exact);
    for (let before = await nextFrame(); this.#playing === turn; ) {
      if (exact >= this.last) return this.#pause();
      const now = await nextFrame();
      exact += (Math.min(now - before, LONGEST_TICK_MS) * this.#controls.speed.value) / 1000;
      before = now;
      const step = Math.floor(exact);
      if (this.#playing === turn && step !== this.#position) await this.#moveTo(step);
    }
  }

  #pause() {
    this.#playing = null;
    this.#controls.play.textContent = "Play";
    document.body.classList.remove("playing");
  }

  #moveTo(position) {
    this.#position = Math.max(0, Math.min(position, this.last));
    this.#controls.position.value = this.#position;
    this.#isStale = true;
    this.#keepInAddress();
    return (this.#drawing ??= this.#draw());
  }

  // However fast the slider moves, one step is fetched at a time, and the latest is drawn last.
  async #draw() {
    while (this.#isStale) {
      this.#isStale = false;
      const position = this.#position;
      await Promise.all(this.#sides.map((side) => side.show(position)));
      this.#controls.label.value = `${this.unit} ${position} of ${this.last}`;
    }
    this.#drawing = null;
  }

  #openCall(isOpen) {
    for (const { panel } of this.#sides) panel.open = isOpen;
    this.redraw();
  }

  #place({ withStep = true } = {}) {
    const { speed } = this.#controls;
    const parts = [
      withStep && `step=${this.#position}`,
      this.#sides[0].panel.open && "call",
      speed.value !== this.usualSpeed && `speed=${speed.value}`,
    ];
    return `#${parts.filter(Boolean).join("&")}`;
  }

  #keepInAddress() {
    this.#addressTimer ??= setTimeout(() => {
      this.#addressTimer = null;
      history.replaceState(null, "", this.#place());
    }, ADDRESS_DELAY_MS);
  }

  // Another view of this episode opens at this step. The next episode does if it was paused here.
  #passPlace(link) {
    const isPaused = !this.#playing && this.#position < this.last;
    if (link) link.hash = this.#place({ withStep: link.dataset.keeps === "step" || isPaused });
  }

  #followAddress(address = location.href) {
    const place = new URLSearchParams(new URL(address).hash.slice(1));
    const { speed } = this.#controls;
    if ([...speed.options].some(({ value }) => value === place.get("speed"))) speed.value = place.get("speed");
    if (place.has("call")) this.#openCall(true);
    if (place.has("step")) this.seek(Number(place.get("step")) || 0);
    else this.redraw();
    return place.has("step");
  }

  #onKey(event) {
    const stride = event.shiftKey ? 10 : 1;
    const action = {
      " ": event.target.matches("button, summary") ? null : () => this.toggle(),
      ArrowLeft: () => this.seek(this.#position - stride),
      ArrowRight: () => this.seek(this.#position + stride),
      Home: () => this.seek(0),
      End: () => this.seek(this.last),
      c: () => this.#openCall(!this.#sides[0].panel.open),
    }[event.key];
    if (!action || !isForThePage(event)) return;
    event.preventDefault();
    action();
  }
}

const sides = [...document.querySelectorAll("[data-episode]")].map((side) => new Side(side));
if (sides.length) new Player(sides, document.getElementById("transport")).start();
