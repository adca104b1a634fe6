// How each thing looks. A pen draws strokes [x0, y0, x1, y1, weight] in pixels, on the stage and in the legend.

const INK = "#1f2933", MUTED = "#66727f", FAINT = "#e4e8ec", EDGE = "#b8c0c8", WALL = "#4a5561";
const BLUE = "#0072b2", ORANGE = "#e69f00", GREEN = "#009e73", PINK = "#cc79a7", RED = "#d53e00", VIOLET = "#6a4c9c";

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

function outline(context, strokes, colour, width, trace) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  paint(context, strokes, trace, () => context.stroke());
}

function segment(context, x0, y0, x1, y1) {
  context.moveTo(x0, y0);
  context.lineTo(x1, y1);
}

function lines(context, strokes, colour, width) {
  outline(context, strokes, colour, width, (x0, y0, x1, y1) => segment(context, x0, y0, x1, y1));
}

function dots(context, strokes, colour, radius) {
  context.fillStyle = colour;
  const trace = (x, y) => {
    context.moveTo(x + radius, y);
    context.arc(x, y, radius, 0, 2 * Math.PI);
  };
  paint(context, strokes, trace, () => context.fill());
}

function arrows(context, strokes, colour, width) {
  outline(context, strokes, colour, width, (x0, y0, x1, y1) => {
    const length = Math.hypot(x1 - x0, y1 - y0), angle = Math.atan2(y1 - y0, x1 - x0), barb = Math.min(5, length / 2);
    segment(context, x0, y0, x1, y1);
    for (const turn of length > 4 ? [-0.5, 0.5] : []) {
      segment(context, x1, y1, x1 - barb * Math.cos(angle + turn), y1 - barb * Math.sin(angle + turn));
    }
  });
}

function disc(context, x, y, radius, fill, stroke, width) {
  Object.assign(context, { fillStyle: fill, strokeStyle: stroke, lineWidth: width });
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
}

function star(context, x, y, radius) {
  Object.assign(context, { fillStyle: GREEN, strokeStyle: "white", lineWidth: 2.5 });
  context.beginPath();
  for (let corner = 0; corner < 10; corner++) {
    const reach = corner % 2 ? 0.42 * radius : radius, angle = (corner * Math.PI) / 5;
    context.lineTo(x + reach * Math.sin(angle), y - reach * Math.cos(angle));
  }
  context.closePath();
  context.stroke();
  context.fill();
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

/** In the order of drawing. `step` is a typical move's length. */
const PENS = {
  obstacle(context, strokes, step) {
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
  earlier: (context, strokes) => lines(context, strokes, EDGE, 1.5),
  sensed(context, strokes, step) {
    const side = Math.min(Math.max(0.35 * step, 3), 8);
    context.fillStyle = PINK;
    for (const [x, y] of strokes) context.fillRect(x - side / 2, y - side / 2, side, side);
  },
  trail: (context, strokes) => lines(context, strokes, "#f5b431", 4),
  residual: (context, strokes) => arrows(context, strokes, VIOLET, 1.2),
  correction(context, strokes) {
    arrows(context, strokes, VIOLET, 1.6);
    dots(context, strokes, VIOLET, 2.2);
  },
  incorrect: (context, strokes) => arrows(context, strokes, RED, 1.6),
  blocked(context, strokes) {
    lines(context, strokes.map(([x0, y0, x1, y1]) => [x0, y0, (x0 + x1) / 2, (y0 + y1) / 2]), RED, 1);
    outline(context, strokes, RED, 3, (x0, y0, x1, y1) => {
      const x = (x0 + x1) / 2, y = (y0 + y1) / 2, angle = Math.atan2(y1 - y0, x1 - x0);
      const half = Math.min(Math.max(0.42 * Math.hypot(x1 - x0, y1 - y0), 3), 12);
      const [across, up] = [half * Math.sin(angle), half * Math.cos(angle)];
      segment(context, x - across, y + up, x + across, y - up);
    });
  },
  wrong: (context, strokes) => dots(context, strokes, RED, 2.2),
  plan(context, strokes, step) {
    lines(context, strokes, BLUE, 2);
    if (step > 7) dots(context, strokes.map(([, , x, y]) => [x, y]), BLUE, 2.4);
  },
  collision(context, strokes) {
    outline(context, strokes, INK, 2, (x, y) => {
      segment(context, x - 4, y - 4, x + 4, y + 4);
      segment(context, x - 4, y + 4, x + 4, y - 4);
    });
  },
};

function drawSwatch(canvas, layer) {
  const context = freshContext(canvas, 26, 18);
  if (layer === "walls") return lines(context, [[10, 9, 16, 9]], WALL, 11);
  const pointLike = ["sensed", "wrong", "collision"].includes(layer);
  const stroke = layer === "obstacle" ? [9, 9, 10, 9, 1] : pointLike ? [13, 9, 13, 9, 1] : [4, 9, 22, 9, 1];
  PENS[layer](context, [stroke], layer === "obstacle" ? 4 : 18);
}
