// The controls. Whatever a run says goes into the page as text, never as markup.

const REST_MS = 700; // between repetitions
const PLAY_ICON = "M6 3v14l11-7z", PAUSE_ICON = "M5 4h3.5v12H5zM11.5 4H15v12h-3.5z";
const LACKS = { [NO_PLAN]: "none", [NOT_RECORDED]: "not recorded", [LEFT_OUT]: "left out, to keep the page small" };

const part = (name) => document.getElementById(`replay-${name}`);
const whole = (value) => Math.round(value).toLocaleString("en");
const figure = (value) => (Math.abs(value) >= 1000 ? whole(value) : `${Number(value.toPrecision(4))}`);
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

class Player {
  constructor(section) {
    this.section = section;
    this.sources = [...section.querySelectorAll('script[type="application/json"]')];
    this.pens = new Map(JSON.parse(part("layers").dataset.pens));
    this.chips = [...this.pens].map(([layer, pen]) => {
      const chip = labelled(Object.assign(document.createElement("button"), { type: "button", ariaPressed: true }), pen);
      chip.dataset.layer = layer;
      chip.append(document.createElement("b"));
      return part("layers").appendChild(chip);
    });
    Object.assign(this, { runs: [], hidden: new Set(), closeUp: false, place: 0, done: 0, glide: 0, playing: 0 });
  }

  get trip() {
    return this.run.trips[this.place];
  }

  async start() {
    // The page remembers its run itself. A browser would put back the box alone, and say nothing.
    part("run").selectedIndex = this.sources[history.state] ? history.state : 0;
    await this.open();
    this.listen();
    part("speed").value = [10, 30, 100].find((speed) => this.trip.steps <= 30 * speed) ?? 1000;
  }

  /** Shows the chosen run, at the same repetition and step if it has them. */
  async open() {
    const index = part("run").selectedIndex;
    this.section.setAttribute("aria-busy", true);
    const run = await (this.runs[index] ??= Run.read(this.sources[index].textContent));
    if (index !== part("run").selectedIndex) return;
    this.run = run;
    history.replaceState(index, "");
    this.scenes = run.views.map((view) => new Scene(run, view, this.pens));
    part("stages").replaceChildren(...this.scenes.map((scene) => scene.stage.element));
    const options = document.createDocumentFragment();
    for (const { index, ending } of run.trips) options.append(new Option(`${index + 1}: ${ending}`));
    part("trip").replaceChildren(options);
    this.labelLayers();
    part("notice").hidden = true;
    part("player").hidden = false;
    this.go(this.place, this.done);
    this.section.setAttribute("aria-busy", false);
  }

  labelLayers() {
    const { views } = this.run, shown = new Set(this.scenes.flatMap((scene) => scene.layerNames()));
    const factors = [...new Set(views.map((view) => `×${view.magnification}`))].join(", ");
    for (const chip of this.chips) {
      const { layer } = chip.dataset;
      chip.hidden = !shown.has(layer);
      if (layer === "residual") chip.children[1].textContent = factors === "×1" ? "correction" : `correction (${factors})`;
    }
  }

  listen() {
    const actions = {
      earlier: () => this.place > 0 && this.go(this.place - 1, 0),
      later: () => this.run.trips[this.place + 1] && this.go(this.place + 1, 0),
      back: () => this.move(-1),
      forth: () => this.move(1),
      play: () => this.setPlaying(!this.playing),
      surprise: () => this.seek(1),
      zoom: () => {
        part("zoom").setAttribute("aria-pressed", (this.closeUp = !this.closeUp));
        this.draw();
      },
    };
    for (const [name, action] of Object.entries(actions)) part(name).addEventListener("click", action);
    part("run").addEventListener("change", () => this.open());
    part("trip").addEventListener("change", () => this.go(part("trip").selectedIndex, 0));
    part("step").addEventListener("input", () => this.stopAt(this.place, part("step").valueAsNumber));
    for (const chip of this.chips) {
      chip.addEventListener("click", () => {
        const shown = this.hidden.delete(chip.dataset.layer);
        if (!shown) this.hidden.add(chip.dataset.layer);
        chip.setAttribute("aria-pressed", shown);
        this.draw();
      });
    }
    for (const link of document.querySelectorAll("[data-moment]")) {
      link.addEventListener("click", (event) => this.follow(event, ...link.dataset.moment.split(" ").map(Number)));
    }
    this.section.addEventListener("keydown", (event) => this.press(event, actions));
    window.addEventListener("resize", () => this.draw());
  }

  async follow(event, run, repetition, done) {
    event.preventDefault();
    part("run").selectedIndex = run;
    await this.open();
    this.stopAt(this.run.trips.findIndex((trip) => trip.index === repetition), done);
    part("stages").focus({ preventScroll: true });
    this.section.scrollIntoView();
  }

  /** A dropdown keeps the keys that have no meaning here, such as up and down. */
  press(event, actions) {
    const stride = event.shiftKey ? 10 : 1, { tagName } = event.target;
    const action = {
      arrowleft: () => this.move(-stride),
      arrowright: () => this.move(stride),
      home: () => this.stopAt(this.place, 0),
      end: () => this.stopAt(this.place, this.trip.steps),
      pageup: actions.earlier,
      pagedown: actions.later,
      " ": tagName !== "BUTTON" && actions.play,
      n: actions.surprise,
      p: () => this.seek(-1),
      z: actions.zoom,
    }[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  go(place, done, glide = 0) {
    const clamped = (value, most) => Math.max(0, Math.min(value, most));
    this.place = clamped(place, this.run.trips.length - 1);
    this.done = clamped(done, this.trip.steps);
    this.glide = glide;
    this.draw();
  }

  stopAt(place, done) {
    this.setPlaying(false);
    this.go(place, done);
  }

  /** From a repetition's very end, it goes on into the neighbour. */
  move(steps) {
    const { place, done, run } = this;
    if (steps > 0 && done === this.trip.steps && run.trips[place + 1]) this.stopAt(place + 1, 0);
    else if (steps < 0 && done === 0 && place > 0) this.stopAt(place - 1, Infinity);
    else this.stopAt(place, done + steps);
  }

  /** To just after the next or the previous step that collided or that the model got wrong. */
  seek(way) {
    const { trips, paid } = this.run;
    for (let step = this.trip.first + this.done - 1 + way; step >= 0 && step < paid.length - 1; step += way) {
      if (!this.run.isSurprise(step)) continue;
      const place = trips.findLastIndex((trip) => trip.first <= step);
      return this.stopAt(place, step + 1 - trips[place].first);
    }
  }

  setPlaying(playing) {
    cancelAnimationFrame(this.playing);
    this.playing = 0;
    part("play").querySelector("path").setAttribute("d", playing ? PAUSE_ICON : PLAY_ICON);
    part("play").setAttribute("aria-pressed", playing);
    if (!playing) return;
    const isLast = () => this.place === this.run.trips.length - 1;
    if (isLast() && this.done === this.trip.steps) this.go(0, 0);
    let before = performance.now(), rested = 0;
    const tick = (now) => {
      const passed = Math.min(Math.max(now - before, 0), 200), { steps } = this.trip;
      before = now;
      this.playing = requestAnimationFrame(tick);
      if (this.done < steps) {
        const reached = Math.min(this.done + this.glide + (passed / 1000) * part("speed").value, steps);
        this.go(this.place, Math.floor(reached), reached % 1);
        rested = 0;
      } else if (isLast()) this.setPlaying(false);
      else if ((rested += passed) >= Math.min(REST_MS, (30 * REST_MS) / part("speed").value)) this.go(this.place + 1, 0);
    };
    this.playing = requestAnimationFrame(tick);
  }

  draw() {
    const moment = this.run.moment(this.trip, this.done);
    for (const scene of this.scenes) scene.draw(moment, this);
    this.drawTimeline();
    this.describe(moment);
  }

  /** A short tick for each step that the model got wrong, and a tall one for each collision or stall. */
  drawTimeline() {
    const canvas = part("events"), width = canvas.clientWidth, context = freshContext(canvas, width, 24);
    const { first, steps } = this.trip, { mistake, collided, stalled } = this.run.columns;
    for (const [colour, share] of [["#e4e8ec", 1], ["#9ccbe6", this.done / steps]]) {
      drawWith(context, { shape: "line", colour, size: 6 }, [[3, 12, Math.max(3, width * share - 3), 12]]);
    }
    const ticks = [["wrong", 10, mistake, 0], ["collision", 22, collided, 1], ["stall", 22, stalled, 1]];
    for (const [layer, height, column, least] of ticks) {
      context.fillStyle = this.pens.get(layer).colour;
      for (let step = 0, last = -2; step < steps; step++) {
        if (column[first + step] < least) continue;
        const x = Math.min(Math.round((width * (step + 1)) / steps) - 1, width - 2);
        if (x > last + 1) context.fillRect((last = x), 12 - height / 2, 2, height);
      }
    }
  }

  describe({ trip, done, step, over, plan, lack, marks }) {
    const { columns, paid, searches, mistakes, axes } = this.run, last = step - 1;
    part("trip").selectedIndex = this.place;
    for (const [name, way] of [["earlier", -1], ["later", 1]]) {
      const off = !this.run.trips[this.place + way];
      if (off && document.activeElement === part(name)) part("stages").focus({ preventScroll: true }); // or keys would be lost
      part(name).disabled = off;
    }
    Object.assign(part("step"), { max: trip.steps, value: done });
    const count = `Step ${whole(done)} of ${whole(trip.steps)}`;
    part("step").setAttribute("aria-valuetext", count);
    const coordinates = Object.values(axes).map(({ start, observed, grain, whole }) => {
      const decimals = whole ? 0 : Math.min(Math.max(Math.floor(-Math.log10(grain)), 0), 20);
      return (over ? observed[last] : start[step]).toFixed(decimals).replace("-", "−");
    });
    const outcome = mistakes[columns.mistake[last]] ?? (columns.collided[last] ? "collided" : columns.stalled[last] ? "stalled" : "as predicted");
    const search = searches[columns.search[step]], value = columns.value[step];
    const texts = {
      count: `${count} · cost ${figure(paid[step] - paid[trip.first])}`,
      position: `(${coordinates.join(", ")})`,
      last: done ? `${this.run.action(last)}: ${outcome}` : "–",
      next: over
        ? `none (${trip.ending.split(",")[0]})`
        : `${this.run.action(step)}${search === undefined ? "" : `, chosen by ${search}`}`,
      plan: (plan.length ? counted(plan.length - 1, "move") : LACKS[lack]) +
        (over || Number.isNaN(value) ? "" : `; expected cost ${figure(value)}`),
    };
    for (const [name, text] of Object.entries(texts)) part(name).textContent = text;
    part("last").classList.toggle("wrong", done > 0 && this.run.isSurprise(last));
    for (const { dataset: { layer }, lastChild } of this.chips) {
      lastChild.textContent = marks[layer] && layer !== "residual" ? whole(marks[layer].length) : "";
    }
  }
}

const replay = document.getElementById("replay"), player = replay && new Player(replay);
player?.start().catch((error) => {
  Object.assign(part("notice"), { hidden: false, textContent: `This browser cannot show the replay (${error}).` });
  throw error;
});
