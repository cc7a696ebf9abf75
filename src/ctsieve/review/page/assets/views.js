// Draw a plane of a volume in radiological convention: the patient's left is on the right of the
// screen, the front is up or on the left, and the head is up.

const PLANES = {
  axial: { across: 0, down: 1, through: 2, sign: 1 },
  coronal: { across: 0, down: 2, through: 1, sign: -1 },
  sagittal: { across: 1, down: 2, through: 0, sign: -1 },
};
const COLOURS = { flagged: "#ffd24a", below: "#ff9d4a", accept: "#62d58a", reject: "#ff8585", unsure: "#c9a7ff", cursor: "#6cb6ff", ruler: "#4de1e1" };

const greyTables = new WeakMap();

/** The RGBA of every int16 under a window, indexed by its unsigned bits. */
function greysOf(window) {
  if (!greyTables.has(window)) {
    const rgba = new Uint8ClampedArray(4 << 16).fill(255);
    for (let hu = -32768; hu < 32768; hu++) {
      const at = 4 * (hu & 0xffff);
      rgba[at] = rgba[at + 1] = rgba[at + 2] = ((hu - window.level) / window.width + 0.5) * 255;
    }
    greyTables.set(window, new Uint32Array(rgba.buffer));
  }
  return greyTables.get(window);
}

const bitmaps = new WeakMap(); // of each canvas, so that only a pane whose slice changed is windowed again

function bitmapOf(canvas, slice, window, width, height) {
  const known = bitmaps.get(canvas) ?? { bitmap: element("canvas") };
  if (known.slice !== slice || known.window !== window) {
    const pixels = new ImageData(width, height);
    const [rgba, greys, { hu }] = [new Uint32Array(pixels.data.buffer), greysOf(window), slice];
    for (let n = 0; n < rgba.length; n++) rgba[n] = greys[hu[n] & 0xffff];
    if (known.bitmap.width !== width || known.bitmap.height !== height) Object.assign(known.bitmap, { width, height });
    known.bitmap.getContext("2d").putImageData(pixels, 0, 0);
    bitmaps.set(canvas, Object.assign(known, { slice, window }));
  }
  return known.bitmap;
}

/** A canvas that shows `spanMm` (across, down) about the LPS point `centre`. */
class View {
  constructor(canvas, plane, centre, spanMm) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    Object.assign(this, { canvas, plane, centre, width, height });
    this.scale = Math.min(width / spanMm[0], height / spanMm[1]);
    const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    this.context = canvas.getContext("2d");
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.context.clearRect(0, 0, width + 1, height + 1);
  }

  toScreen(point) {
    const { across, down, sign } = this.plane;
    return [
      this.width / 2 + (point[across] - this.centre[across]) * this.scale,
      this.height / 2 + (point[down] - this.centre[down]) * this.scale * sign,
    ];
  }

  /** `point`, moved within this plane to a place on the canvas. */
  moved(point, x, y) {
    const { across, down, sign } = this.plane;
    const result = [...point];
    result[across] = this.centre[across] + (x - this.width / 2) / this.scale;
    result[down] = this.centre[down] + ((y - this.height / 2) / this.scale) * sign;
    return result;
  }

  /** Run `draw` with the picture's columns and rows as the canvas's coordinates. */
  inPixelsOf(picture, draw) {
    const { across, down, sign } = this.plane;
    this.context.save();
    this.context.translate(...this.toScreen(picture.origin));
    this.context.scale(picture.step[across] * this.scale, picture.step[down] * this.scale * sign);
    draw(picture.size[across], picture.size[down]);
    this.context.restore();
  }

  image(grid, slice, window) {
    this.inPixelsOf(grid, (width, height) => this.context.drawImage(bitmapOf(this.canvas, slice, window, width, height), -0.5, -0.5));
  }

  /** Marching squares: join the midpoints of the cell edges that the outline crosses. */
  outline(picture, first, last, colour, thickness) {
    const mask = largest(picture, picture.mask, this.plane, first, last);
    this.context.beginPath();
    this.inPixelsOf(picture, (width, height) => {
      const at = ([x, y]) => (x >= 0 && y >= 0 && x < width && y < height ? mask[y * width + x] : 0);
      for (let y = -1; y < height; y++) {
        for (let x = -1; x < width; x++) {
          const corners = [[x, y], [x + 1, y], [x + 1, y + 1], [x, y + 1]];
          let crossings = 0;
          corners.forEach((corner, n) => {
            const next = corners[(n + 1) % 4];
            if (at(corner) === at(next)) return;
            const step = crossings++ % 2 ? "lineTo" : "moveTo";
            this.context[step]((corner[0] + next[0]) / 2, (corner[1] + next[1]) / 2);
          });
        }
      }
    });
    this.stroke(colour, thickness);
  }

  ring(point, radiusMm, colour, dashes = []) {
    this.context.beginPath();
    this.context.arc(...this.toScreen(point), Math.max(radiusMm * this.scale, 9), 0, 2 * Math.PI);
    this.context.setLineDash(dashes);
    this.stroke(colour, 1.5);
    this.context.setLineDash([]);
  }

  /** Where the other two views cut this one. The lines stop short, to leave the lesion bare. */
  cursor(point, gapMm) {
    const [x, y] = this.toScreen(point);
    const gap = Math.max(gapMm * this.scale, 12);
    this.context.beginPath();
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      this.context.moveTo(x + dx * gap, y + dy * gap);
      this.context.lineTo(x + dx * (gap + 14), y + dy * (gap + 14));
    }
    this.stroke(COLOURS.cursor, 1.5);
  }

  ruler(from, to) {
    const [start, end] = [this.toScreen(from), this.toScreen(to)];
    this.context.beginPath();
    this.context.moveTo(...start);
    this.context.lineTo(...end);
    for (const [x, y] of [start, end]) this.context.rect(x - 1, y - 1, 2, 2);
    this.stroke(COLOURS.ruler, 1.5);
    this.label(`${distance(from, to).toFixed(1)} mm`, end[0] + 10, end[1] + 16, COLOURS.ruler);
  }

  scaleBar() {
    const mm = [100, 50, 20, 10, 5].find((length) => length * this.scale < this.width / 4) ?? 1;
    this.label(`${mm} mm`, 8, this.height - 13, "#fff", mm * this.scale);
    this.context.fillRect(8, this.height - 8, mm * this.scale, 2);
  }

  label(text, x, y, colour, width = 0) {
    const { context } = this;
    context.font = "12px system-ui, sans-serif";
    context.fillStyle = "#000a";
    context.fillRect(x - 4, y - 13, Math.max(width, context.measureText(text).width) + 8, width ? 23 : 18);
    context.fillStyle = colour;
    context.fillText(text, x, y);
  }

  stroke(colour, width) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width, lineCap: "round" });
    this.context.stroke();
  }
}
