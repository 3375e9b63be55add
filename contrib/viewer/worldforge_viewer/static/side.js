// One episode of the player: its screens, its tracks, and the panel with the step's call.

import { ask, showProblem } from "./fetching.js";
import { Camera, Clip, Strip } from "./screens.js";
import { Track } from "./track.js";

export class Side {
  #element;
  #episode;
  #screens;
  #tracks = new Map();
  #position = 0;
  #shownCall = null;

  constructor(element) {
    this.#element = element;
    this.#episode = JSON.parse(element.dataset.episode);
    this.unit = this.#episode.unit;
    this.length = this.#episode.length;
    this.callCount = this.#episode.starts.length;
    this.panel = element.querySelector(".call");
    this.#screens = [
      ...this.#all("canvas[data-camera]").map((canvas) => new Camera(canvas, this)),
      ...this.#all("video").map((video) => new Clip(video, this)),
      ...this.#all("[data-strip]").map((figure) => new Strip(figure)),
    ];
  }

  ask(part, query = {}) {
    const { address, head } = this.#episode;
    return ask(`${address}/${part}?${new URLSearchParams({ head, ...query })}`);
  }

  // The tracks come in parts, while the episode already plays.
  async loadTracks(timeline) {
    for (const figure of this.#all("[data-horizon]")) {
      this.#tracks.set(figure, Track.ofHorizon(figure, timeline));
    }
    try {
      for (let start = this.#episode.hasTracks ? 0 : null; start !== null; ) {
        const part = await (await this.ask("tracks", { start })).json();
        for (const [title, track] of Object.entries(part.tracks)) this.#add(title, track, timeline);
        start = part.next;
      }
      this.#element.dataset.loaded = "";
    } catch (error) {
      this.#complain(error);
    }
  }

  // An episode that is shorter than the one beside it stays on its last step.
  async show(position) {
    const step = (this.#position = Math.min(position, this.length - 1));
    const call = Math.max(0, this.#episode.starts.findLastIndex((start) => start <= step));
    const shown = [...this.#screens.map((screen) => screen.show(step, call)), this.#showCall(call)];
    for (const { reason } of await Promise.allSettled(shown)) if (reason) this.#complain(reason);
    for (const track of this.#tracks.values()) track.show(step);
    this.#element.classList.toggle("ended", position > step);
  }

  async #showCall(call) {
    if (!this.panel.open || call === this.#shownCall) return;
    const inside = this.panel.lastElementChild;
    this.#shownCall = call;
    try {
      // The server's template has escaped all that came from the log.
      inside.innerHTML = await (await this.ask(`calls/${call}`)).text();
    } catch (error) {
      inside.textContent = error.message;
    }
  }

  #add(title, { labels, rows }, timeline) {
    if (!this.#tracks.has(title)) {
      this.#tracks.set(title, Track.empty(this.#all(".tracks")[0], title, labels, timeline));
    }
    this.#tracks.get(title).append(rows);
    this.#tracks.get(title).show(this.#position);
  }

  #complain(error) {
    showProblem(this.#element.querySelector(".problem"), error);
  }

  #all(selector) {
    return [...this.#element.querySelectorAll(selector)];
  }
}
