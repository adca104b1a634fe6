// The shapes of pens.py. Each draws strokes [x0, y0, x1, y1, weight] in pixels, on a stage and in a legend.

/** Sizes a canvas for the screen's density, and returns its context in CSS pixels. */
function freshContext(canvas, width, height) {
  const density = window.devicePixelRatio || 1, context = canvas.getContext("2d");
  const size = [width, height].map((length) => Math.max(1, Math.round(length * density)));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  context.setTransform(density, 0, 0, density, 0, 0);
  context.clearRect(0, 0, width, height);
  context.lineCap = context.lineJoin = "round";
  return context;
}

/** A path that crosses itself thousands of times is slow to paint, so strokes go in batches. */
function paint(context, strokes, trace, finish) {
  for (let first = 0; first < strokes.length; first += 64) {
    context.beginPath();
    for (const stroke of strokes.slice(first, first + 64)) trace(...stroke);
    finish();
  }
}

/** Strokes that meet become one line, so that dashes run on. */
function lines(context, strokes, width) {
  let last = [];
  context.lineWidth = width;
  const trace = (x0, y0, x1, y1) => {
    if (x0 !== last[0] || y0 !== last[1]) context.moveTo(x0, y0);
    context.lineTo(...(last = [x1, y1]));
  };
  paint(context, strokes, trace, () => {
    context.stroke();
    last = [];
  });
}

function circles(context, strokes, radius, finish) {
  const trace = (x, y) => {
    context.moveTo(x + radius, y);
    context.arc(x, y, radius, 0, 2 * Math.PI);
  };
  paint(context, strokes, trace, finish);
}

const PATCH_REACH = 2.5;

/** The chance of a collision around a contact at the centre, with the obstacle to its right. */
const PATCH = (() => {
  const size = 64, canvas = Object.assign(document.createElement("canvas"), { width: size, height: size });
  const pixels = new ImageData(size, size), place = (pixel) => (((pixel + 0.5) / size) * 2 - 1) * PATCH_REACH;
  for (let at = 0; at < size * size; at++) {
    const depth = place(at % size), aside = place(Math.floor(at / size));
    const reach = depth > 0 ? 1 : 0.18 + 0.3 * Math.abs(aside);
    const chance = Math.exp(-(aside ** 2 + (depth / reach) ** 2) / 2) - Math.exp(-(PATCH_REACH ** 2) / 2);
    pixels.data.set([213, 62, 0, 210 * chance], 4 * at);
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
})();

/** `step` is a typical move's length. */
const SHAPES = {
  line: lines,
  dashes(context, strokes, size) {
    context.setLineDash([5, 5]);
    lines(context, strokes, size);
  },
  arrow(context, strokes, size) {
    const parts = strokes.flatMap(([x0, y0, x1, y1]) => {
      const length = Math.hypot(x1 - x0, y1 - y0), angle = Math.atan2(y1 - y0, x1 - x0), barb = Math.min(5, length / 2);
      const barbs = [-0.5, 0.5].map((turn) => [x1, y1, x1 - barb * Math.cos(angle + turn), y1 - barb * Math.sin(angle + turn)]);
      return [[x0, y0, x1, y1], ...barbs];
    });
    lines(context, parts, size);
    circles(context, strokes, size, () => context.fill()); // all that shows of one without a length
  },
  box: (context, strokes) => strokes.forEach(([x0, y0, x1, y1]) => context.fillRect(x0, y0, x1 - x0, y1 - y0)),
  dot: (context, strokes, size) => circles(context, strokes, size, () => context.fill()),
  ring: (context, strokes, size) => circles(context, strokes, size, () => context.stroke()),
  square: (context, strokes, size) => strokes.forEach(([x, y]) => context.fillRect(x - size, y - size, 2 * size, 2 * size)),
  cross(context, strokes, size) {
    lines(context, strokes.flatMap(([x, y]) => [size, -size].map((rise) => [x - size, y - rise, x + size, y + rise])), 2);
  },
  star(context, strokes, size) {
    const trace = (x, y) => {
      context.moveTo(x, y - size);
      for (let corner = 1; corner < 10; corner++) {
        const reach = corner % 2 ? 0.42 * size : size, angle = (corner * Math.PI) / 5;
        context.lineTo(x + reach * Math.sin(angle), y - reach * Math.cos(angle));
      }
    };
    paint(context, strokes, trace, () => context.fill());
  },
  bar(context, strokes, size) {
    lines(context, strokes.map(([x0, y0, x1, y1]) => [x0, y0, (x0 + x1) / 2, (y0 + y1) / 2]), 1);
    const bars = strokes.map(([x0, y0, x1, y1]) => {
      const x = (x0 + x1) / 2, y = (y0 + y1) / 2, angle = Math.atan2(y1 - y0, x1 - x0);
      const half = Math.min(Math.max(0.42 * Math.hypot(x1 - x0, y1 - y0), 3), 12);
      const [across, up] = [half * Math.sin(angle), half * Math.cos(angle)];
      return [x - across, y + up, x + across, y - up];
    });
    lines(context, bars, size);
  },
  patch(context, strokes, size, step) {
    for (const [x0, y0, x1, y1, weight] of strokes) {
      const depth = Math.max(1.2 * step, 4), width = Math.max(Math.hypot(x1 - x0, y1 - y0), depth);
      context.save();
      context.globalAlpha = weight;
      context.translate(x0, y0);
      context.rotate(Math.atan2(y1 - y0, x1 - x0));
      context.scale(depth * PATCH_REACH, width * PATCH_REACH);
      context.drawImage(PATCH, -1, -1, 2, 2);
      context.restore();
    }
  },
};

function drawWith(context, { shape, colour, size }, strokes, step = 0) {
  context.save();
  Object.assign(context, { fillStyle: colour, strokeStyle: colour, lineWidth: 2 });
  SHAPES[shape](context, strokes, size, step);
  context.restore();
}

const SWATCHES = { box: [6, 3, 20, 15], patch: [9, 9, 10, 9, 1] };

/** Gives an element of a legend a sample of the pen, and its label. */
function labelled(entry, pen) {
  const canvas = document.createElement("canvas"), long = ["line", "dashes", "arrow", "bar"].includes(pen.shape);
  const stroke = SWATCHES[pen.shape] ?? (long ? [4, 9, 22, 9] : [13, 9, 13, 9]);
  drawWith(freshContext(canvas, 26, 18), { ...pen, size: Math.min(pen.size, 8) }, [stroke], 4);
  canvas.setAttribute("aria-hidden", true);
  entry.append(canvas, Object.assign(document.createElement("bdi"), { textContent: pen.label }));
  return entry;
}
