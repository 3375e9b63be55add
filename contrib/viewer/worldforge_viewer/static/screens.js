// The pictures of an episode. Each shows the latest frame that the log has, and names its step.

const FRAMES_AHEAD = 4;

// `spans` has the earliest and the latest step that each frame can be of. Mostly they are one.
class Screen {
  constructor(figure, side, spans) {
    Object.assign(this, { figure, side, spans });
  }

  async show(step) {
    const index = Math.max(0, this.spans.findLastIndex(([, latest]) => latest <= step));
    const [earliest, latest] = this.spans[index];
    const caption = this.figure.querySelector("output");
    try {
      await this.draw(index);
    } catch (error) {
      caption.value = "could not be read";
      this.figure.dataset.state = "missing";
      throw error;
    }
    const { unit } = this.side;
    const own = earliest === latest ? `${unit} ${latest}` : `one of the steps ${earliest} to ${latest}`;
    const isCurrent = earliest === step && latest === step;
    caption.value = isCurrent ? `at ${own}` : `at ${own}, not ${step}`;
    this.figure.dataset.state = isCurrent ? "current" : "earlier";
  }
}

const exactly = (steps) => steps.map((step) => [step, step]);

// A camera of the observations. It holds a few frames, however long the episode is.
class Camera extends Screen {
  #frames = new Map();

  constructor(figure, side) {
    super(figure, side, exactly(side.callSteps));
    this.canvas = figure.querySelector("canvas");
    this.apart = figure.querySelector("input");
    this.apart?.addEventListener("change", () => {
      this.#frames.clear();
      side.redraw();
    });
  }

  async draw(index) {
    const steps = this.side.callSteps.slice(index, index + FRAMES_AHEAD + 1);
    this.#frames = new Map(steps.map((step) => [step, this.#frames.get(step) ?? this.#fetch(step)]));
    const { picture, remark, error } = await this.#frames.get(steps[0]);
    if (error) {
      this.#frames.clear();
      throw error;
    }
    Object.assign(this.canvas, { width: picture.width, height: picture.height });
    this.canvas.getContext("2d").drawImage(picture, 0, 0);
    this.canvas.dataset.call = steps[0];
    this.figure.querySelector("small").textContent = remark;
  }

  // A frame that was fetched ahead must not complain before it is shown.
  async #fetch(step) {
    try {
      const query = { camera: this.canvas.dataset.camera, apart: this.apart?.checked ?? false };
      const { response, body } = await this.side.ask(`steps/${step}/frame`, query);
      return { picture: await createImageBitmap(body), remark: response.headers.get("X-Remark") };
    } catch (error) {
      return { error };
    }
  }
}

// The video that the run made of the environment.
class Clip extends Screen {
  constructor(figure, side) {
    super(figure, side, side.clipSteps);
    this.video = figure.querySelector("video");
  }

  async draw(index) {
    const { video } = this;
    if (!video.src) {
      video.src = URL.createObjectURL((await this.side.ask("clip")).body);
      await this.#event("loadeddata");
    }
    if (video.error) throw Clip.#unplayable();
    video.currentTime = (video.duration * (index + 0.5)) / this.spans.length;
    await this.#event("seeked");
  }

  #event(name) {
    return new Promise((resolve, reject) => {
      this.video[`on${name}`] = resolve;
      this.video.onerror = () => reject(Clip.#unplayable());
    });
  }

  static #unplayable() {
    return new Error("This browser cannot play the H.264 video.");
  }
}

// The true or the predicted frames that a suite attached.
class Strip extends Screen {
  constructor(figure, side) {
    const images = [...figure.querySelectorAll("img")];
    super(figure, side, exactly(images.map((image) => Number(image.dataset.step))));
    this.images = images;
  }

  async draw(index) {
    this.images.forEach((image, place) => (image.hidden = place !== index));
  }
}

export const SCREENS = { camera: Camera, clip: Clip, strip: Strip };
