// One view of one moment, on a canvas.

const MARGIN = { right: 8, top: 6, bottom: 38 };
const NAME_ROOM = 22, DIGIT_ROOM = 7;
const TRAIL_STEPS = 2000; // longer trails would hide the map, and slow the scrubbing down
const CLOSE_UP_STEPS = 24;

function roundNumbers(low, high, most, whole) {
  const rough = (high - low) / most, power = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max(power * [1, 2, 5, 10].find((factor) => factor * power >= rough), whole ? 1 : 0);
  const first = Math.ceil(low / gap), count = Math.floor(high / gap) - first + 1;
  return Array.from({ length: count }, (_, index) => Number(((first + index) * gap).toPrecision(12)));
}

class Stage {
  constructor(run, view) {
    Object.assign(this, { run, view, canvas: document.createElement("canvas") });
    this.timed = view.across === TIME;
    this.across = run.axes[view.across] ?? { name: "step of the repetition", step: 1, whole: true };
    this.up = run.axes[view.up];
    const ticks = roundNumbers(view.window[0][1], view.window[1][1], 12, this.up.whole);
    this.tickRoom = DIGIT_ROOM * Math.min(Math.max(2, ...ticks.map((value) => `${value}`.length)), 8);
  }

  /** The lowest and the highest corner of all that can be shown of a trip. */
  whole(trip) {
    const [low, high] = this.view.window;
    return this.timed ? [[-0.03 * trip.steps, low[1]], [1.1 * trip.steps + 1, high[1]]] : [low, high];
  }

  closeUpShare(trip) {
    const [low, high] = this.whole(trip);
    const steps = [this.across, this.up].map((axis, side) => (high[side] - low[side]) / axis.step);
    return Math.min(0.5, CLOSE_UP_STEPS / Math.max(...steps));
  }

  /** Finds the frame's place on the canvas and the part of the plane in it. Returns the canvas's height. */
  lay(width, trip, centre) {
    let [low, high] = this.whole(trip);
    const top = MARGIN.top + (this.view.title ? 20 : 0), left = NAME_ROOM + this.tickRoom;
    const room = Math.max(width - left - MARGIN.right, 50);
    const shape = this.view.toScale ? (high[1] - low[1]) / (high[0] - low[0]) : width < 600 ? 0.8 : 0.5;
    const tall = Math.min(room * shape, Math.max(260, Math.min(600, 0.6 * window.innerHeight)));
    const wide = this.view.toScale ? tall / shape : room;
    this.frame = { left: left + (room - wide) / 2, top, wide, tall };
    if (centre) {
      const share = this.closeUpShare(trip);
      const size = [0, 1].map((side) => (high[side] - low[side]) * (this.timed && side ? 1 : share));
      low = size.map((length, side) => Math.max(low[side], Math.min(centre[side] - length / 2, high[side] - length)));
      high = size.map((length, side) => low[side] + length);
    }
    Object.assign(this, { low, high, penSize: width < 400 && !centre ? 0.7 : 1 });
    this.scale = [wide / (high[0] - low[0]), ((this.view.yDown ? 1 : -1) * tall) / (high[1] - low[1])];
    return Math.ceil(top + tall + MARGIN.bottom);
  }

  x(value) {
    return this.frame.left + (value - this.low[0]) * this.scale[0];
  }

  y(value) {
    return this.frame.top + (value - (this.view.yDown ? this.low : this.high)[1]) * this.scale[1];
  }

  /** A step's "start", or its "observed" or "predicted" end. `first` is its trip's first step. */
  place(part, step, first) {
    return [this.timed ? step - first + (part !== "start") : this.across[part][step], this.up[part][step]];
  }

  /** `glide`, from 0 to 1, is how far the robot has come along its next step. */
  draw(moment, { hidden, closeUp, glide }) {
    const { trip, step, over } = moment, width = this.canvas.clientWidth;
    let robot = this.place(over ? "observed" : "start", step - over, trip.first);
    const next = over ? robot : this.place("observed", step, trip.first);
    if (!this.wraps(robot, next)) robot = robot.map((value, side) => value + glide * (next[side] - value));
    const height = this.lay(width, trip, closeUp && robot);
    this.canvas.style.height = `${height}px`;
    const context = freshContext(this.canvas, width, height), { left, top, wide, tall } = this.frame;
    context.save();
    context.beginPath();
    context.rect(left, top, wide, tall);
    context.clip();
    context.fillStyle = "white";
    context.fill();
    if (!hidden.has("walls")) this.drawScenery(context);
    const strokes = this.strokes(moment, robot);
    const stepLengths = [this.across, this.up].map((axis, side) => axis.step * Math.abs(this.scale[side]));
    const stepLength = this.view.toScale ? Math.max(...stepLengths) : Math.min(...stepLengths);
    context.scale(this.penSize, this.penSize);
    for (const [layer, pen] of Object.entries(PENS)) {
      if (strokes[layer] && !hidden.has(layer)) pen(context, strokes[layer], stepLength / this.penSize);
    }
    this.drawRobot(context, moment, robot, !hidden.has("wrong"));
    context.restore();
    this.drawAxes(context);
  }

  wraps(from, to) {
    return [this.across, this.up].some(({ longest }, side) => longest && Math.abs(to[side] - from[side]) > longest);
  }

  /** For each layer, the strokes that can be seen, once each. */
  strokes(moment, robot) {
    const { trip, step, done, plan } = moment, { columns, trips } = this.run, { left, top, wide, tall } = this.frame;
    const found = {}, seen = {}, { penSize } = this;
    const add = (layer, from, to = from, weight = 1) => {
      const x0 = this.x(from[0]), y0 = this.y(from[1]), x1 = this.x(to[0]), y1 = this.y(to[1]);
      const outside = Math.max(x0, x1) < left - 20 || Math.min(x0, x1) > left + wide + 20 ||
        Math.max(y0, y1) < top - 20 || Math.min(y0, y1) > top + tall + 20;
      const key = (((x0 & 4095) * 4096 + (y0 & 4095)) * 4096 + (x1 & 4095)) * 4096 + (y1 & 4095);
      if (layer !== "obstacle" && (outside || (seen[layer] ??= new Set()).has(key))) return;
      seen[layer]?.add(key);
      (found[layer] ??= []).push([x0 / penSize, y0 / penSize, x1 / penSize, y1 / penSize, weight]);
    };
    const line = (layer, from, to) => this.wraps(from, to) || add(layer, from, to);

    for (let past = step - 1, at = trips.indexOf(trip); past >= Math.max(0, step - TRAIL_STEPS); past--) {
      if (past < trips[at].first) at--;
      const start = this.place("start", past, trips[at].first), end = this.place("observed", past, trips[at].first);
      line(past < trip.first ? "earlier" : "trail", start, end);
      if (past >= trip.first && columns.mistake[past] >= 0) add("wrong", start);
      if (past >= trip.first && columns.collided[past]) add("collision", end);
    }
    if (!moment.over) line("trail", this.place("start", step, trip.first), robot);

    const planned = plan.map((point, ahead) => [this.timed ? done + ahead : this.across.plan(point), this.up.plan(point)]);
    planned.slice(1).forEach((point, ahead) => line("plan", planned[ahead], point));

    for (const [kind, rows] of Object.entries(moment.marks)) {
      const up = this.up.marks[kind], across = this.across.marks?.[kind], weights = columns[`${kind} weight`];
      const factor = kind === "residual" ? this.view.magnification : 1;
      // A mark has a place but no time, so against time it keeps to the robot's side.
      for (const row of up && (across || this.timed) ? rows : []) {
        const tail = [across ? across.tails[row] : robot[0], up.tails[row]];
        const head = [tail[0] + (across ? factor * across.ways[row] : 0), tail[1] + factor * up.ways[row]];
        add(kind, tail, kind === "obstacle" || !this.wraps(tail, head) ? head : tail, weights[row]);
      }
    }
    return found;
  }

  drawScenery(context) {
    const { map, boxes } = this.view, { left, top, wide, tall } = this.frame;
    if (map) {
      context.fillStyle = FAINT; // beyond the map's edge
      context.fillRect(left, top, wide, tall);
      const [firstColumn, lastColumn, firstRow, lastRow] = map.cells;
      const pixel = (map.cellSize * this.scale[0] * (lastColumn - firstColumn)) / map.image.width;
      context.save();
      context.imageSmoothingEnabled = pixel < 2;
      context.translate(this.x(map.corner[0]), this.y(map.corner[1]));
      context.scale(this.scale[0] * map.cellSize, this.scale[1] * map.cellSize);
      context.rotate(map.yaw);
      context.drawImage(map.image, firstColumn, firstRow, lastColumn - firstColumn, lastRow - firstRow);
      context.restore();
    }
    Object.assign(context, { fillStyle: "#c5ccd3", strokeStyle: WALL, lineWidth: 1 });
    for (const [low, high] of boxes) {
      const [x0, x1] = this.timed ? [left, left + wide] : [this.x(low[0]), this.x(high[0])];
      const box = [x0, this.y(low[1]), x1 - x0, this.y(high[1]) - this.y(low[1])];
      context.fillRect(...box);
      context.strokeRect(...box);
    }
  }

  drawRobot(context, { trip, step, done, over }, robot, withPrediction) {
    const pixels = ([across, up]) => [this.x(across) / this.penSize, this.y(up) / this.penSize];
    const { columns } = this.run, now = step - over;
    disc(context, ...pixels(this.place("start", trip.first, trip.first)), 4.5, "white", INK, 1.8);
    if (columns.hasGoal[now]) {
      star(context, ...pixels([this.timed ? trip.steps : this.across.goal[now], this.up.goal[now]]), 13);
    }
    if (withPrediction && done && columns.mistake[step - 1] >= 0) {
      context.setLineDash([2, 3.5]);
      disc(context, ...pixels(this.place("predicted", step - 1, trip.first)), 6.5, "transparent", RED, 1.6);
      context.setLineDash([]);
    }
    if (done && columns.collided[step - 1]) disc(context, ...pixels(robot), 14, `${RED}30`, RED, 2);
    disc(context, ...pixels(robot), 7, INK, "white", 2);
  }

  drawAxes(context) {
    const { left, top, wide, tall } = this.frame, bottom = top + tall, label = (value) => `${value}`.replace("-", "−");
    Object.assign(context, { strokeStyle: EDGE, lineWidth: 1, fillStyle: MUTED, font: "11px system-ui, sans-serif" });
    context.strokeRect(left, top, wide, tall);
    Object.assign(context, { textAlign: "center", textBaseline: "middle" });
    for (const value of roundNumbers(this.low[0], this.high[0], Math.max(2, wide / 70), this.across.whole)) {
      context.fillText(label(value), this.x(value), bottom + 11);
    }
    context.textAlign = "right";
    for (const value of roundNumbers(this.low[1], this.high[1], Math.max(2, tall / 45), this.up.whole)) {
      context.fillText(label(value), left - 5, this.y(value), this.tickRoom);
    }
    Object.assign(context, { textAlign: "center", fillStyle: INK, font: "12px system-ui, sans-serif" });
    context.fillText(this.across.name, left + wide / 2, bottom + 28, Math.max(wide, 100));
    context.save();
    context.translate(left - this.tickRoom - NAME_ROOM + 8, top + tall / 2);
    context.rotate(-Math.PI / 2);
    context.fillText(this.up.name, 0, 0, Math.max(tall, 60));
    context.restore();
    Object.assign(context, { textAlign: "left", font: "bold 13px system-ui, sans-serif" });
    context.fillText(this.view.title, left, top - 12);
  }
}
