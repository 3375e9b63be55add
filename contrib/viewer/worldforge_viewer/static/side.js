// One episode of the player: its screens, its tracks, and the panel with the step's call.

import { Outage, RETRY_MS, ask, showProblem } from "./fetching.js";
import { SCREENS } from "./screens.js";
import { Track } from "./track.js";

export class Side {
  #element;
  #player;
  #screens;
  #tracks = [];
  #position = 0;
  #shownCall = null;
  #problems = { tracks: null, step: null };
  #retries = {};

  // The page gives `address`, `version`, `unit`, `last`, `callSteps`, `clipSteps` and `mark`.
  constructor(element) {
    Object.assign(this, JSON.parse(element.dataset.episode));
    this.#element = element;
    this.panel = element.querySelector(".call");
    this.#screens = [...element.querySelectorAll("[data-screen]")].map(
      (figure) => new SCREENS[figure.dataset.screen](figure, this),
    );
    element.querySelector(".more").addEventListener("click", () => this.#loadTracks());
    this.panel.addEventListener("change", ({ target }) => {
      this.#attempt("step", () => this.#showCall(target.value), () => this.redraw());
    });
  }

  start(player) {
    this.#player = player;
    this.#loadTracks();
  }

  ask(part, query = {}) {
    return ask(`${this.address}/${part}?${new URLSearchParams({ version: this.version, ...query })}`);
  }

  redraw() {
    this.#player.redraw();
  }

  async show(step) {
    this.#position = step;
    const draw = async () => {
      const drawn = [...this.#screens.map((screen) => screen.show(step)), this.#showCall()];
      for (const { reason } of await Promise.allSettled(drawn)) if (reason) throw reason;
    };
    await this.#attempt("step", draw, () => this.redraw());
    for (const track of this.#tracks) track.show(step);
    this.#element.classList.toggle("ended", step > this.last);
  }

  #loadTracks() {
    const more = this.#element.querySelector(".more");
    const load = async () => {
      more.disabled = true;
      const { body } = await this.ask("tracks", { start: this.#tracks.length });
      const { tracks, total } = JSON.parse(await body.text());
      for (const one of tracks) {
        const track = new Track(this.#element.querySelector(".tracks"), one, this.mark, this.#player);
        this.#tracks.push(track);
        track.show(this.#position);
      }
      more.textContent = `Show more: ${total - this.#tracks.length} of ${total} charts are hidden`;
      Object.assign(more, { hidden: total === this.#tracks.length, disabled: false });
      this.#element.dataset.loaded = "";
    };
    this.#attempt("tracks", load, () => this.#loadTracks());
  }

  async #showCall(call) {
    const step = this.#position;
    if (!this.panel.open || (step === this.#shownCall && !call)) return;
    const inside = this.panel.lastElementChild;
    try {
      const { body } = await this.ask(`steps/${step}`, call && { call });
      const html = await body.text();
      if (step !== this.#position) return;
      // The server's template has escaped all that came from the log.
      [inside.innerHTML, this.#shownCall] = [html, step];
      if (call) inside.querySelector("input").focus();
    } catch (error) {
      [inside.textContent, this.#shownCall] = ["", null];
      throw error;
    }
  }

  // A problem stays on the page until the same work succeeds. After an outage, it is tried again.
  async #attempt(name, work, retry) {
    clearTimeout(this.#retries[name]);
    this.#problems[name] = await work().then(() => null, (error) => error);
    if (this.#problems[name] instanceof Outage) this.#retries[name] = setTimeout(retry, RETRY_MS);
    showProblem(this.#element.querySelector(".problem"), this.#problems.step ?? this.#problems.tracks);
  }
}
