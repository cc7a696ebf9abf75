// What the mouse, the wheel and fingers do on a pane.

const DRAG_PIXELS = 6; // for each slice, and before a press counts as a drag
const WHEEL_PIXELS = 40;

/** In a slab, a click means the slice that gave the pixel its value. */
async function resolvedDepth({ volume, plane, slice }, point) {
  if (slice.first === slice.last || !covers(volume, point)) return point;
  const indices = Array.from({ length: slice.last - slice.first + 1 }, (_, n) => slice.first + n);
  const values = await Promise.all(indices.map(async (n) => huAt(volume, plane, await volume.load(plane, n, n), point)));
  const brightest = indices.filter((_, n) => values[n] === Math.max(...values));
  return point.map((mm, axis) => (axis === plane.through ? positionOf(volume, axis, brightest[brightest.length >> 1]) : mm));
}

async function clickPane(id, point, tool, acrossMm) {
  const { scan } = state;
  try {
    if (views[id].slice.first < views[id].slice.last) point = await resolvedDepth(views[id], point);
  } catch (error) {
    return say(error.message);
  }
  if (scan !== state.scan) return;
  viewer.plane = id;
  if (tool === "add") return addLesion(point, acrossMm);
  const item = itemAt(point);
  if (item && item !== state.item) openItem(item);
  state.away = !item;
  moveCursor(point);
}

/** `planeName` gives the plane that the pane scrolls. Only the three planes take clicks. */
function listenToPane(id, planeName = () => id) {
  const canvas = canvasOf(id);
  const fingers = new Map();
  let drag = null;
  let wheeled = 0;
  const placeOf = (event) => {
    const frame = canvas.getBoundingClientRect();
    return [event.clientX - frame.left, event.clientY - frame.top];
  };
  const zoomAt = (factor, place) => zoomPane(planeName(), factor, id in PLANES ? pointOn(id, ...place) : undefined);

  canvas.onwheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaMode ? event.deltaY * WHEEL_PIXELS : event.deltaY;
    if (event.ctrlKey || event.metaKey) return views[id] && zoomAt(2 ** (-clamp(pixels, -50, 50) / 150), placeOf(event));
    wheeled += pixels;
    if (Math.abs(wheeled) < WHEEL_PIXELS) return;
    scrollSlices(-Math.sign(wheeled), planeName());
    wheeled = 0;
  };
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    if (!views[id]) return;
    const place = placeOf(event);
    fingers.set(event.pointerId, place);
    canvas.setPointerCapture(event.pointerId);
    const tool = event.button === 2 ? "window" : event.button === 1 || event.shiftKey ? "pan" : viewer.tool;
    const plain = event.button === 0 && id in PLANES;
    drag = fingers.size > 1 ? null : { tool: tool === "add" && !plain ? "scroll" : tool, plain, start: place, from: pointOn(id, ...place), window: viewer.window, scrolled: 0 };
  };
  canvas.onpointermove = (event) => {
    if (!views[id]) return;
    const [place, before] = [placeOf(event), fingers.get(event.pointerId)];
    viewer.pointer = { id, x: place[0], y: place[1] };
    drawUnderPointer(id);
    if (!before) return;
    fingers.set(event.pointerId, place);
    if (fingers.size === 2) {
      const [, other] = [...fingers].find(([finger]) => finger !== event.pointerId);
      return zoomAt(Math.max(distance(place, other), 1) / Math.max(distance(before, other), 1), other);
    }
    if (!drag) return;
    const [dx, dy] = [place[0] - drag.start[0], place[1] - drag.start[1]];
    drag.moved ||= Math.hypot(dx, dy) >= (drag.tool === "scroll" || drag.tool === "add" ? DRAG_PIXELS : 2);
    if (!drag.moved) return;
    if (drag.tool === "window") {
      const { level, width } = drag.window;
      changeView({ window: { level: level + (dy * width) / 400, width: clamp(width * 2 ** (dx / 150), 50, 4000) } });
    } else if (drag.tool === "pan") {
      panPane(planeName(), place[0] - before[0], place[1] - before[1]);
    } else if (drag.tool === "scroll") {
      const slices = -Math.trunc(dy / DRAG_PIXELS);
      scrollSlices(slices - drag.scrolled, planeName());
      drag.scrolled = slices;
    } else {
      if (!drag.ruler) viewer.rulers.push((drag.ruler = { pane: id, plane: views[id].plane, from: drag.from }));
      drag.ruler.to = views[id].moved(drag.from, ...place);
      redraw();
    }
  };
  canvas.onpointerup = () => {
    if (!drag?.plain || !views[id]) return;
    const { from, tool, ruler, moved } = drag;
    if (!moved && tool === "ruler" && rulerAt(id, from)) return removeRuler(rulerAt(id, from));
    if (!moved) return clickPane(id, from, tool);
    if (tool !== "add") return;
    viewer.rulers.pop();
    clickPane(id, from.map((mm, axis) => (mm + ruler.to[axis]) / 2), tool, distance(from, ruler.to));
  };
  canvas.onlostpointercapture = (event) => {
    fingers.delete(event.pointerId);
    drag = null;
  };
  canvas.onpointerleave = () => {
    viewer.pointer = null;
    drawUnderPointer(id);
  };
}
