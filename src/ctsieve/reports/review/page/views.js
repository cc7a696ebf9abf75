// Draw a plane of a picture in radiological convention: the patient's left is on the right of the
// screen, the front is up or on the left, and the head is up.

const PLANES = {
  axial: { across: 0, down: 1, through: 2, sign: 1 },
  coronal: { across: 0, down: 2, through: 1, sign: -1 },
  sagittal: { across: 1, down: 2, through: 0, sign: -1 },
};
const MARK_COLOUR = "#ffd24a";
const CURSOR_COLOUR = "#6cb6ff";

/** A canvas that shows `spanMm` (across, down) about the LPS point `centre`. */
class View {
  constructor(canvas, plane, centre, spanMm) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    Object.assign(this, { plane, centre, width, height });
    this.scale = Math.min(width / spanMm[0], height / spanMm[1]);
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
  }

  static ofWhole(canvas, plane, picture) {
    const centre = picture.size.map((count, axis) => positionOf(picture, axis, (count - 1) / 2));
    const spanMm = [plane.across, plane.down].map((axis) => picture.size[axis] * picture.step[axis]);
    return new View(canvas, plane, centre, spanMm);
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

  image(picture, greys, first, last = first) {
    const levels = cut(picture, picture.levels, this.plane, first, last);
    this.inPixelsOf(picture, (width, height) => {
      const pixels = new ImageData(width, height);
      levels.forEach((level, n) => {
        pixels.data.fill(greys ? greys[level] : level, 4 * n, 4 * n + 3)[4 * n + 3] = 255;
      });
      const small = Object.assign(element("canvas"), { width, height });
      small.getContext("2d").putImageData(pixels, 0, 0);
      this.context.imageSmoothingQuality = "high";
      this.context.drawImage(small, -0.5, -0.5);
    });
  }

  /** Marching squares: join the midpoints of the cell edges that the outline crosses. */
  outline(picture, first, last) {
    const mask = cut(picture, picture.mask, this.plane, first, last);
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
    this.stroke(MARK_COLOUR, 1.5);
  }

  ring(point, radiusMm, dashes = []) {
    this.context.beginPath();
    this.context.arc(...this.toScreen(point), Math.max(radiusMm * this.scale, 7), 0, 2 * Math.PI);
    this.context.setLineDash(dashes);
    this.stroke(MARK_COLOUR, 1.5);
    this.context.setLineDash([]);
  }

  /** Where the other two views cut this one. The lines stop short, to leave the lesion bare. */
  cursor(point, gapMm) {
    const [x, y] = this.toScreen(point);
    const gap = gapMm * this.scale;
    this.context.beginPath();
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      this.context.moveTo(x + dx * gap, y + dy * gap);
      this.context.lineTo(x + dx * (gap + 14), y + dy * (gap + 14));
    }
    this.stroke(CURSOR_COLOUR, 1.5);
  }

  scaleBar() {
    const mm = [100, 50, 20, 10, 5].find((length) => length * this.scale < this.width / 4) ?? 1;
    const { context } = this;
    const [x, y, length] = [8, this.height - 8, mm * this.scale];
    context.font = "12px system-ui, sans-serif";
    context.fillStyle = "#000a";
    context.fillRect(x - 5, y - 20, Math.max(length, context.measureText(`${mm} mm`).width) + 10, 26);
    context.fillStyle = "#fff";
    context.fillRect(x, y, length, 2);
    context.fillText(`${mm} mm`, x, y - 5);
  }

  stroke(colour, width) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width, lineCap: "round" });
    this.context.stroke();
  }
}
