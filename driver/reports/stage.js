// A panel of drawing.py on a canvas, as wide as the page lets it be. Text keeps its size at any width.

const TICKS = { font: "12px system-ui, sans-serif", colour: "#5b6774", digit: 7.5, below: 20 };
const FRAME = { colour: "#b8c0c8", right: 14, top: 7 };

async function readPanel(panel) {
  for (const bitmap of panel.bitmaps) {
    bitmap.image = Object.assign(new Image(), { src: `data:image/png;base64,${bitmap.png}` });
    await bitmap.image.decode();
  }
  const columns = await unpack(panel.strokes);
  const layers = panel.pens.map((pen, index) => {
    const placed = (row, part) => {
      const { low, high } = panel.axes[part % 2];
      return low + ((high - low) * columns[`${index} ${part}`][row]) / panel.grains;
    };
    return { pen, strokes: Array.from(columns[`${index} 0`], (_, row) => [0, 1, 2, 3].map((part) => placed(row, part))) };
  });
  return { ...panel, layers };
}

/** Pairs of a place and its label. */
function ticksOf({ whole, log }, low, high, most) {
  const rough = (high - low) / Math.max(most, 2), power = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max(power * [1, 2, 5, 10].find((factor) => factor * power >= rough), whole || (log && high - low > 2) ? 1 : 0);
  const first = Math.ceil(low / gap), count = Math.floor(high / gap) - first + 1;
  return Array.from({ length: count }, (_, index) => {
    const near = (first + index) * gap + 0, value = Number((log ? 10 ** near : near).toPrecision(log ? 2 : 12));
    const text = value && Math.abs(value) < 1e-4 ? value.toExponential() : value.toLocaleString("en", { maximumFractionDigits: 9 });
    return [log ? Math.log10(value) : value, text.replace("-", "−")];
  });
}

const labelRoom = (ticks) => TICKS.digit * Math.max(2, ...ticks.map(([, text]) => text.length));

class Stage {
  constructor(panel) {
    const [across, up] = panel.axes;
    const made = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
    Object.assign(this, { panel, element: made("figure"), canvas: made("canvas") });
    this.captions = [made("figcaption", panel.title), made("bdi", up.name)];
    this.element.append(...this.captions, this.canvas, made("bdi", across.name));
    this.window = [[across.low, up.low], [across.high, up.high]];
    this.tickRoom = labelRoom(ticksOf(up, up.low, up.high, 12)) + 8;
  }

  /** Finds the frame's place on the canvas, for this part of the plane. Returns the canvas's height. */
  lay(width, [low, high]) {
    const room = Math.max(width - this.tickRoom - FRAME.right, 50), { toScale, yDown } = this.panel;
    const shape = toScale ? (high[1] - low[1]) / (high[0] - low[0]) : width < 600 ? 0.6 : 0.3;
    const tall = Math.min(room * shape, Math.max(260, Math.min(600, 0.6 * window.innerHeight)));
    const wide = toScale ? tall / shape : room;
    this.frame = { left: this.tickRoom + (room - wide) / 2, top: FRAME.top, wide, tall };
    Object.assign(this, { low, high, scale: [wide / (high[0] - low[0]), ((yDown ? 1 : -1) * tall) / (high[1] - low[1])] });
    return Math.ceil(FRAME.top + tall + TICKS.below);
  }

  x(value) {
    return this.frame.left + (value - this.low[0]) * this.scale[0];
  }

  y(value) {
    return this.frame.top + (value - (this.panel.yDown ? this.low : this.high)[1]) * this.scale[1];
  }

  /** The layers' strokes are in the panel's own units, as are `steps`, a typical move along each axis. */
  draw({ shown = this.window, bitmaps = this.panel.bitmaps, layers = this.panel.layers, steps = [0, 0] } = {}) {
    const width = this.canvas.clientWidth, height = this.lay(width, shown), { left, top, wide, tall } = this.frame;
    this.canvas.style.height = `${height}px`;
    for (const caption of this.captions) caption.style.marginLeft = `${left - this.tickRoom}px`;
    const context = freshContext(this.canvas, width, height);
    context.save();
    context.beginPath();
    context.rect(left, top, wide, tall);
    context.clip();
    context.fillStyle = "white";
    context.fill();
    for (const bitmap of bitmaps) this.drawBitmap(context, bitmap);
    const lengths = steps.map((step, side) => step * Math.abs(this.scale[side]));
    const step = this.panel.toScale ? Math.max(...lengths) : Math.min(...lengths), small = wide < 360 ? 0.75 : 1;
    for (const { pen, strokes } of layers) drawWith(context, { ...pen, size: small * pen.size }, this.inPixels(pen, strokes), step);
    context.restore();
    this.drawAxes(context);
  }

  /** Those that can be seen, once each. */
  inPixels(pen, strokes) {
    const { left, top, wide, tall } = this.frame, seen = new Set(), found = [];
    for (const stroke of strokes) {
      const x0 = this.x(stroke[0]), y0 = this.y(stroke[1]), x1 = this.x(stroke[2]), y1 = this.y(stroke[3]);
      const outside = Math.max(x0, x1) < left - 20 || Math.min(x0, x1) > left + wide + 20 ||
        Math.max(y0, y1) < top - 20 || Math.min(y0, y1) > top + tall + 20;
      const key = (((x0 & 4095) * 4096 + (y0 & 4095)) * 4096 + (x1 & 4095)) * 4096 + (y1 & 4095);
      if (pen.shape !== "patch" && (outside || seen.has(key))) continue;
      seen.add(key);
      found.push([x0, y0, x1, y1, stroke[4]]);
    }
    return found;
  }

  drawBitmap(context, { image, corner, size, yaw }) {
    context.save();
    context.imageSmoothingEnabled = size[0] * this.scale[0] < 2 * image.width;
    context.translate(this.x(corner[0]), this.y(corner[1]));
    context.scale(...this.scale);
    context.rotate(yaw);
    context.drawImage(image, 0, 0, ...size);
    context.restore();
  }

  drawAxes(context) {
    const { left, top, wide, tall } = this.frame, { low, high } = this, [across, up] = this.panel.axes;
    Object.assign(context, { strokeStyle: FRAME.colour, lineWidth: 1, fillStyle: TICKS.colour, font: TICKS.font });
    context.strokeRect(left, top, wide, tall);
    Object.assign(context, { textAlign: "center", textBaseline: "middle" });
    const room = Math.max(60, labelRoom(ticksOf(across, low[0], high[0], 12)) + 16);
    for (const [place, text] of ticksOf(across, low[0], high[0], wide / room)) {
      const half = context.measureText(text).width / 2;
      context.fillText(text, Math.min(this.x(place), this.canvas.clientWidth - half), top + tall + 12);
    }
    context.textAlign = "right";
    for (const [place, text] of ticksOf(up, low[1], high[1], tall / 35)) context.fillText(text, left - 5, this.y(place));
  }
}
