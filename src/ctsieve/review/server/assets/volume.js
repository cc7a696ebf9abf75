// A whole scan. Its slices come from the server as HU, so that windowing needs no request.

const CACHE_BYTES = 192 * 2 ** 20;
const SLICES_AHEAD = 4;
const MOST_REQUESTS = 3; // of a browser's six connections, so that verdicts always get through

const fetchCrops = (scan, finding) => askJson(`${pathOf(scan)}/pictures/${finding.number - 1}`);

class WholeScan {
  #slices = new Map(); // the least recently used comes first
  #bytes = 0;
  #requests = new Map();
  #shown = new Map(); // by plane
  #asked = new Map();
  #shapes = new Map(); // by finding, or by the text of an added lesion's outline
  #pausedUntil = 0;
  #outlining;

  static async of(scan, signal) {
    return Object.assign(new WholeScan(), await askJson(pathOf(scan), { signal }), { scan });
  }

  /** The slice if it is here, and otherwise the last one that was. The panes are redrawn when it comes. */
  cut(plane, first, last) {
    const slice = this.#cached(plane, first, last);
    if (slice) this.#shown.set(plane, slice);
    else this.#request(plane, first, last, true);
    const before = this.#asked.get(plane) ?? { last, direction: 0 };
    const direction = Math.sign(last - before.last) || before.direction;
    this.#asked.set(plane, { last, direction });
    for (let n = 1; direction && n <= SLICES_AHEAD; n++) {
      const [from, to] = [first + n * direction, last + n * direction];
      if (from >= 0 && to < this.size[plane.through] && !this.#slices.has(`${plane.through}/${from}/${to}`)) this.#request(plane, from, to);
    }
    return this.#shown.get(plane);
  }

  async load(plane, first, last) {
    const name = `${plane.through}/${first}/${last}`;
    if (!this.#slices.has(name) && !this.#requests.has(name)) {
      this.#requests.set(name, this.#fetch(name, first, last).finally(() => this.#requests.delete(name)));
    }
    return this.#slices.get(name) ?? this.#requests.get(name);
  }

  shapeOf(item) {
    const text = item.lesion && item.row.outline;
    if (text && !this.#shapes.has(text)) {
      this.#shapes.set(text, undefined);
      askJson(`${pathOf(this.scan)}/shape`, { body: { outline: text } }).then(
        (shape) => this.#shapes.set(text, withMask(shape)) && redraw(),
        (error) => say(`An outline of ${scanName(this.scan)} is missing. ${error.message}`),
      );
    }
    return this.#shapes.get(text || item);
  }

  /** Resolves once the findings' outlines are here. They follow the first slice, so as not to hold it up. */
  get outlined() {
    return (this.#outlining ??= this.#loadOutlines());
  }

  async #loadOutlines() {
    try {
      for (const shape of await askJson(`${pathOf(this.scan)}/outlines`)) {
        this.#shapes.set(this.scan.findings.find(({ centre }) => distance(centre, shape.centre) < 0.01), withMask(shape));
      }
      redraw();
    } catch (error) {
      say(`The outlines of ${scanName(this.scan)} are missing. ${error.message}`);
    }
  }

  #cached(plane, first, last) {
    const name = `${plane.through}/${first}/${last}`;
    const slice = this.#slices.get(name);
    if (slice && this.#slices.delete(name)) this.#slices.set(name, slice);
    return slice;
  }

  #request(plane, first, last, wanted) {
    if (this.#requests.size >= MOST_REQUESTS || this.#requests.has(`${plane.through}/${first}/${last}`) || Date.now() < this.#pausedUntil) return;
    this.load(plane, first, last).then(
      (slice) => {
        if (wanted) this.#shown.set(plane, slice);
        this.#outlining ??= this.#loadOutlines();
        // One that came ahead of time needs no drawing, unless a pane is waiting by now.
        if (wanted || byId("views").querySelector(".waiting")) redraw();
      },
      (error) => {
        if (wanted) say(`A slice of ${scanName(this.scan)} is missing. ${error.message}`);
        this.#pausedUntil = Date.now() + POLL_MS;
        setTimeout(redraw, POLL_MS + 50);
      },
    );
  }

  async #fetch(name, first, last) {
    const slice = { first, last, hu: new Int16Array(await (await ask(`${pathOf(this.scan)}/slab/${name}`)).arrayBuffer()) };
    this.#slices.set(name, slice);
    this.#bytes += slice.hu.byteLength;
    for (const [oldest, { hu }] of this.#slices) {
      if (this.#bytes <= CACHE_BYTES) break;
      this.#slices.delete(oldest);
      this.#bytes -= hu.byteLength;
    }
    return slice;
  }
}

let opening = new AbortController();

async function openWholeScan(scan) {
  opening.abort();
  const { signal } = (opening = new AbortController());
  if (scan.status === "failed") return;
  try {
    const whole = await WholeScan.of(scan, signal);
    if (signal.aborted) return;
    scan.bounds_mm ??= [whole.origin, whole.size.map((count, axis) => positionOf(whole, axis, count - 1))];
    Object.assign(state, { whole, cursor: state.cursor ?? middleOf(whole) });
  } catch (error) {
    if (signal.aborted) return;
    state.fault = `The whole scan cannot be shown. ${error.message}${scan.findings.length ? " The pictures are the crops that the run kept." : ""}`;
  }
  drawPanel();
  // The next scan is read while this one is looked at.
  setTimeout(() => {
    const next = !signal.aborted && scanBeside(1);
    if (next && next.status !== "failed") ask(pathOf(next), { signal }).catch(() => {});
  }, 1500);
}
