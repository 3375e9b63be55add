// The pictures of an episode. Each has `show(step, call)`, which resolves once it shows them.

const FRAMES_AHEAD = 4;

// A camera of the observations. It holds a few frames, however long the episode is.
export class Camera {
  #frames = new Map();

  constructor(canvas, side) {
    Object.assign(this, { canvas, side });
  }

  async show(_step, call) {
    const wanted = Array.from({ length: FRAMES_AHEAD + 1 }, (_, ahead) => call + ahead);
    const calls = wanted.filter((one) => one < this.side.callCount);
    this.#frames = new Map(calls.map((one) => [one, this.#frames.get(one) ?? this.#fetch(one)]));
    const frame = await this.#frames.get(call);
    const { canvas } = this;
    if (frame instanceof Error) {
      canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
      throw frame;
    }
    Object.assign(canvas, { width: frame.width, height: frame.height });
    canvas.getContext("2d").drawImage(frame, 0, 0);
    canvas.dataset.call = call;
  }

  // A frame that was fetched ahead must not complain before it is shown.
  #fetch(call) {
    return this.side
      .ask(`calls/${call}/frame`, { camera: this.canvas.dataset.camera })
      .then(async (response) => createImageBitmap(await response.blob()))
      .catch((error) => error);
  }
}

// The video that the run made of the environment. It has a frame before each step, and one more.
export class Clip {
  #loaded;

  constructor(video, side) {
    Object.assign(this, { video, side });
  }

  async show(step) {
    const { video } = this;
    await (this.#loaded ??= this.#load());
    const steps = Number(video.dataset.steps);
    const frame = "stretched" in video.dataset ? (step / this.side.length) * steps : step;
    video.currentTime = (video.duration * (frame + 0.5)) / (steps + 1);
    await this.#event("seeked");
  }

  async #load() {
    this.video.src = URL.createObjectURL(await (await this.side.ask("clip")).blob());
    await this.#event("loadeddata");
  }

  #event(name) {
    return new Promise((resolve, reject) => {
      this.video[`on${name}`] = resolve;
      this.video.onerror = () => reject(new Error("This browser cannot play the H.264 video."));
    });
  }
}

// The true or the predicted frames that a suite attached, labelled "start" or "step N".
export class Strip {
  constructor(figure) {
    this.images = [...figure.querySelectorAll("img")];
    this.label = figure.querySelector("output");
  }

  async show(step) {
    const stepOf = (image, index) => Number(image.alt.match(/\d+$/)?.[0] ?? index);
    const shown = this.images.findLast((...image) => stepOf(...image) <= step) ?? this.images[0];
    for (const image of this.images) image.hidden = image !== shown;
    this.label.value = shown.alt;
  }
}
