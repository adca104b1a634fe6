// A run's numbers, as replay.py packs them.

const TIME = -1;
const NO_PLAN = -1, NOT_RECORDED = -2, LEFT_OUT = -3;

class Run {
  static async read(json) {
    const about = JSON.parse(json);
    for (const view of about.views) view.panel = await readPanel(view.panel);
    const columns = await unpack(about.columns);
    return new Run(about, columns);
  }

  constructor({ trips, axes, views, layers, searches, mistakes, actions, bodyPoints }, columns) {
    Object.assign(this, { views, layers, searches, mistakes, actions, bodyPoints, columns });
    this.trips = trips.map(([index, first, steps, ending]) => ({ index, first, steps, ending }));
    this.axes = Object.fromEntries(Object.entries(axes).map(([key, axis]) => [key, this.readAxis(key, axis)]));
    this.paid = new Float64Array(columns.cost.length + 1);
    columns.cost.forEach((cost, step) => (this.paid[step + 1] = this.paid[step] + cost));
  }

  /** Every position along one axis, in the run's own units. */
  readAxis(key, axis) {
    const column = (name) => this.columns[`${name} ${key}`];
    const placed = (grains) => {
      const values = new Float64Array(grains.length);
      for (let row = 0; row < grains.length; row++) values[row] = axis.origin + grains[row] * axis.grain;
      return values;
    };
    const start = column("start"), error = column("error"), planned = column("plan"), known = column("hasGoal");
    const observed = column("gap").map((gap, step) => gap + (step + 1 < start.length ? start[step + 1] : 0));
    const marks = this.layers
      .filter((kind) => column(`${kind} tail`))
      .map((kind) => [kind, { tails: placed(column(`${kind} tail`)), ways: column(`${kind} way`) }]);
    return {
      ...axis,
      start: placed(start),
      observed: placed(observed),
      predicted: placed(observed.map((end, step) => end + error[step])),
      goal: placed(column("goal")).map((value, step) => (known[step] ? value : NaN)),
      body: column("body") && placed(column("body")),
      plan: (point) => axis.origin + planned[point] * axis.grain, // there may be millions
      marks: Object.fromEntries(marks),
    };
  }

  /** In words: an index, or a continuous control. */
  action(step) {
    const { actions, columns } = this, numbers = [];
    if (columns.action) return actions[columns.action[step]] ?? `action ${columns.action[step]}`;
    for (let axis = 0, along; (along = columns[`control ${axis}`]); axis++) {
      const number = String(Number(along[step].toPrecision(3))).replace("-", "−");
      numbers.push(actions[axis] ? `${actions[axis]} ${number}` : number);
    }
    return actions.length ? numbers.join(", ") : `control (${numbers.join(", ")})`;
  }

  isSurprise(step) {
    return this.columns.mistake[step] >= 0 || this.columns.collided[step] > 0 || this.columns.stalled[step] > 0;
  }

  /** What the agent had after `done` steps of a trip. `step` is the next one, counted over the whole run. */
  moment(trip, done) {
    const { planFirst, planOnward } = this.columns;
    const step = trip.first + done, frame = step + trip.index, over = done === trip.steps;
    const first = over && planFirst[frame] !== NOT_RECORDED ? NO_PLAN : planFirst[frame], plan = [];
    for (let point = first; point >= 0; point = planOnward[point]) plan.push(point);
    const marks = Object.fromEntries(this.layers.map((kind) => [kind, this.standing(kind, frame)]));
    return { trip, done, step, over, plan, lack: first < 0 ? first : null, marks };
  }

  standing(kind, frame) {
    const from = this.columns[`${kind} from`], until = this.columns[`${kind} until`], rows = [];
    for (let row = 0; row < from.length; row++) if (from[row] <= frame && frame < until[row]) rows.push(row);
    return rows;
  }
}
