// One view of one moment, as layers for a stage.

const TRAIL_STEPS = 2000; // longer trails would hide the map, and slow the scrubbing down
const CLOSE_UP_STEPS = 24;

class Scene {
  constructor(run, view, pens) {
    Object.assign(this, { run, view, pens, stage: new Stage(view.panel), timed: view.across === TIME });
    this.across = run.axes[view.across] ?? { step: 1 };
    this.up = run.axes[view.up];
  }

  /** Those that some moment has. */
  layerNames() {
    const { columns, layers, trips } = this.run;
    const known = [this.across, this.up].filter(({ goal }) => goal?.some(Number.isFinite)).length;
    const wrong = columns.mistake.some((kind) => kind >= 0);
    const present = {
      plan: columns.planOnward.length,
      earlier: trips.length > 1,
      collision: columns.collided.includes(1),
      stall: columns.stalled.includes(1),
      wrong,
      predicted: wrong,
      goal: known === 2,
      "goal line": known === 1,
      arrival: !known && trips.some(({ ending }) => ending.startsWith("goal")),
      body: this.across.body && this.up.body,
    };
    return ["trail", "start", "robot", ...this.view.behind, ...layers, ...Object.keys(present).filter((name) => present[name])];
  }

  /** The lowest and the highest corner of what is shown of a trip, if need be close round a `centre`. */
  shown(trip, centre) {
    let [low, high] = this.stage.window;
    if (this.timed) [low, high] = [[-0.03 * trip.steps, low[1]], [1.1 * trip.steps + 1, high[1]]];
    if (!centre) return [low, high];
    const steps = [this.across, this.up].map((axis, side) => (high[side] - low[side]) / axis.step);
    const share = Math.min(0.5, CLOSE_UP_STEPS / Math.max(...steps));
    const size = [0, 1].map((side) => (high[side] - low[side]) * (this.timed && side ? 1 : share));
    const corner = size.map((length, side) => Math.max(low[side], Math.min(centre[side] - length / 2, high[side] - length)));
    return [corner, size.map((length, side) => corner[side] + length)];
  }

  /** A step's "start", or its "observed" or "predicted" end. `first` is its trip's first step. */
  place(part, step, first) {
    return [this.timed ? step - first + (part !== "start") : this.across[part][step], this.up[part][step]];
  }

  wraps(from, to) {
    return [this.across, this.up].some(({ longest }, side) => longest && Math.abs(to[side] - from[side]) > longest);
  }

  /** `glide`, from 0 to 1, is how far the robot has come along its next step. */
  draw(moment, { hidden, closeUp, glide }) {
    const { trip, step, over } = moment, { panel } = this.view;
    let robot = this.place(over ? "observed" : "start", step - over, trip.first);
    const next = over ? robot : this.place("observed", step, trip.first);
    if (!this.wraps(robot, next)) robot = robot.map((value, side) => value + glide * (next[side] - value));
    const shown = this.shown(trip, closeUp && robot), strokes = { boxes: panel.layers[0]?.strokes };
    const add = (layer, from, to = from, weight = 1) => (strokes[layer] ??= []).push([...from, ...to, weight]);
    this.addPast(add, moment, robot);
    this.addBeliefs(add, moment, robot);
    this.addRobot(add, moment, robot, over ? 1 : glide);
    this.addEnds(add, moment, shown);
    const layers = [...this.pens]
      .filter(([name]) => strokes[name] && !hidden.has(name))
      .map(([name, pen]) => ({ pen: name === "robot" && strokes.body ? { ...pen, size: 3 } : pen, strokes: strokes[name] }));
    const bitmaps = hidden.has("walls") ? [] : panel.bitmaps;
    this.stage.draw({ shown, bitmaps, layers, steps: [this.across.step, this.up.step] });
  }

  addPast(add, { trip, step, over }, robot) {
    const { columns, trips } = this.run;
    for (let past = step - 1, at = trips.indexOf(trip); past >= Math.max(0, step - TRAIL_STEPS); past--) {
      if (past < trips[at].first) at--;
      const start = this.place("start", past, trips[at].first), end = this.place("observed", past, trips[at].first);
      if (!this.wraps(start, end)) add(past < trip.first ? "earlier" : "trail", start, end);
      if (past < trip.first) continue;
      if (columns.mistake[past] >= 0) add("wrong", start);
      if (columns.mistake[past] >= 0 && past === step - 1) add("predicted", this.place("predicted", past, trip.first));
      if (columns.collided[past]) add("collision", end);
      if (columns.stalled[past]) add("stall", end);
    }
    if (!over) add("trail", this.place("start", step, trip.first), robot);
  }

  addBeliefs(add, { done, plan, marks }, robot) {
    const planned = plan.map((point, ahead) => [this.timed ? done + ahead : this.across.plan(point), this.up.plan(point)]);
    planned.slice(1).forEach((point, ahead) => this.wraps(planned[ahead], point) || add("plan", planned[ahead], point));
    for (const [kind, rows] of Object.entries(marks)) {
      const up = this.up.marks[kind], across = this.across.marks?.[kind], weights = this.run.columns[`${kind} weight`];
      const factor = kind === "residual" ? this.view.magnification : 1;
      // A mark has a place but no time, so against time it keeps to the robot's side.
      for (const row of up && (across || this.timed) ? rows : []) {
        const tail = [across ? across.tails[row] : robot[0], up.tails[row]];
        const head = [tail[0] + (across ? factor * across.ways[row] : 0), tail[1] + factor * up.ways[row]];
        add(kind, tail, kind === "obstacle" || !this.wraps(tail, head) ? head : tail, weights[row]);
      }
    }
  }

  addRobot(add, { step, over }, robot, glide) {
    add("robot", robot);
    const count = this.across.body && this.up.body ? this.run.bodyPoints : 0;
    const points = Array.from({ length: count }, (_, point) =>
      [this.across, this.up].map(({ body }) => {
        const at = (point * body.length) / count + 2 * (step - over);
        return body[at] + glide * (body[at + 1] - body[at]);
      }),
    );
    points.slice(1).forEach((point, before) => add("body", points[before], point));
  }

  /** The goal is a star, or a line if only one axis matters. One that is no place shows only by an arrival. */
  addEnds(add, { trip, step, over }, shown) {
    const goal = [this.across, this.up].map((axis) => axis.goal?.[step - over]), known = goal.map(Number.isFinite);
    add("start", this.place("start", trip.first, trip.first));
    if (known.every(Boolean)) add("goal", goal);
    else if (known.some(Boolean)) add("goal line", ...shown.map((corner) => corner.map((end, side) => (known[side] ? goal[side] : end))));
    else if (trip.ending.startsWith("goal")) add("arrival", this.place("observed", trip.first + trip.steps - 1, trip.first));
  }
}
