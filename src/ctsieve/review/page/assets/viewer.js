// The three linked planes: what they show, and how they are drawn.

const WINDOWS = [
  { name: "Lung", level: -600, width: 1500 },
  { name: "Soft tissue", level: 40, width: 400 },
  { name: "Bone", level: 400, width: 1800 },
];
const { window_hu: modelWindow, region: REGION } = RUN.scans.find((scan) => scan.window_hu) ?? {};
if (modelWindow) {
  WINDOWS.push({ name: "Model's", level: (modelWindow[0] + modelWindow[1]) / 2, width: modelWindow[1] - modelWindow[0] });
}
const CLOSE_UP_MM = 90;
const MOST_ZOOM = 20;

const viewer = {
  window: WINDOWS[{ lung: 0, "soft-tissue": 1, spine: 2 }[REGION]] ?? WINDOWS.at(-1),
  large: "axial",
  plane: "axial", // the one that the keys scroll
  tool: "scroll",
  slab: false,
  outlines: true,
  closeUp: false,
  rulers: [],
  pointer: null, // the pane and the place on it
  cameras: {}, // the zoom and centre of each pane that has been moved
};
const views = {}; // as last drawn
// Where each of the two pages adds its own work.
const hooks = { drawn: [], scanOpened: [], started: [] };

const partOf = (id, part) => byId(id).querySelector(part);
const canvasOf = (id) => partOf(id, "canvas");

/** Never leave the last patient's picture beside this one's numbers. */
function clearPane(id, note = "") {
  canvasOf(id).width = 0;
  delete views[id];
  for (const part of [".place", ".under"]) partOf(id, part).textContent = "";
  partOf(id, ".note").textContent = note;
}

const wholeSpan = (volume, plane) => (volume.field ? [volume.field, volume.field] : spanOf(volume, plane));

function cameraOf(name, volume) {
  if (viewer.cameras[name]?.volume === volume) return viewer.cameras[name];
  const camera = { volume, zoom: 1, centre: volume.field ? [...state.item.centre] : middleOf(volume) };
  if (viewer.closeUp) {
    const fieldMm = Math.max(CLOSE_UP_MM, 5 * (state.item ? radiusOf(state.item) : 0));
    Object.assign(camera, { zoom: volume.field ? 2 : Math.max(1, Math.min(...wholeSpan(volume, PLANES[name])) / fieldMm), centre: [...state.cursor] });
  }
  return (viewer.cameras[name] = camera);
}

function drawMarks(view, marks, lowMm, highMm) {
  const { through } = view.plane;
  for (const { centre, radiusMm, shape, colour, chosen } of marks) {
    if (centre[through] + 2 * radiusMm < lowMm || centre[through] - 2 * radiusMm > highMm) continue;
    const near = centre[through] + radiusMm >= lowMm && centre[through] - radiusMm <= highMm;
    if (shape) view.outline(shape, ...[lowMm + 0.01, highMm - 0.01].map((mm) => indexOf(shape, through, mm)), colour, chosen ? 1.5 : 1);
    // An outline of a few pixels is easily overlooked.
    if (near && (!shape || radiusMm * view.scale < 7)) view.ring(centre, radiusMm + 4, colour, shape ? [] : [3, 5]);
  }
}

/** Gives whether the pane is up to date. While a slice loads, it shows and names the last one. */
function drawPane(id, plane, volume, { cursor, centre, spanMm, marks }) {
  const { through } = plane;
  const [step, index] = [volume.step[through], nearestIndex(volume, through, cursor[through])];
  const reach = viewer.slab ? Math.max(1, Math.round((byId("slab-mm").value / step - 1) / 2)) : 0;
  const [first, last] = [Math.max(index - reach, 0), Math.min(index + reach, volume.size[through] - 1)];
  const slice = volume.cut(plane, first, last);
  const current = slice?.first === first && slice.last === last;
  byId(id).classList.toggle("waiting", !current);
  if (!slice) {
    clearPane(id);
    return false;
  }
  const shown = current ? index : Math.round((slice.first + slice.last) / 2);
  const view = Object.assign(new View(canvasOf(id), plane, centre, spanMm), { volume, slice, mm: positionOf(volume, through, shown) });
  view.image(volume, slice, viewer.window);
  if (viewer.outlines) {
    drawMarks(view, marks, positionOf(volume, through, slice.first - 0.499), positionOf(volume, through, slice.last + 0.499));
    view.cursor(cursor, state.item && !state.away ? radiusOf(state.item) + 5 : 0);
  }
  views[id] = view;
  for (const { from, to } of rulersOn(id)) view.ruler(from, to);
  view.scaleBar();
  const number = through === 2 && volume.imageNumbers?.[shown];
  const lines = [
    `${"xyz"[through]} ${view.mm.toFixed(1)} mm`,
    number && `Image ${number}`,
    slice.last > slice.first && `MIP ${((slice.last - slice.first + 1) * step).toFixed(0)} mm`,
  ];
  partOf(id, ".place").textContent = lines.filter(Boolean).join("\n");
  partOf(id, ".note").textContent = "";
  drawUnderPointer(id);
  return current;
}

/** The LPS point at a place on a pane, in the slice that it shows. */
function pointOn(id, x, y) {
  const view = views[id];
  return view.moved([view.mm, view.mm, view.mm], x, y);
}

function drawUnderPointer(id) {
  const view = views[id];
  const lines = id === viewer.large ? [`W ${Math.round(viewer.window.width)} / C ${Math.round(viewer.window.level)}`] : [];
  if (view && viewer.pointer?.id === id) {
    const point = pointOn(id, viewer.pointer.x, viewer.pointer.y);
    const hu = huAt(view.volume, view.plane, view.slice, point);
    if (hu !== undefined) lines.unshift(`${view.volume.approximate ? "about " : ""}${hu} HU`, point.map((mm) => mm.toFixed(1)).join(", "));
  }
  partOf(id, ".under").textContent = view ? lines.join("\n") : "";
}

const markOf = (item, shape) => ({ centre: item.centre, radiusMm: radiusOf(item), shape, colour: COLOURS[verdictOf(item) ?? (isFlagged(item) ? "flagged" : "below")], chosen: item === state.item });

function missingPicturesNote() {
  if (state.scan.status === "failed" || state.fault) return "No pictures";
  if (RUN.served || (state.item && !state.item.lesion)) return "Loading…";
  return state.item ? "This file has no pictures of a lesion that a reader added. See it with ctsieve review." : "No pictures";
}

function drawViews() {
  drawRequest = 0;
  const loading = wantedItems().filter((item) => !item.lesion && !wantCrops(item));
  const volume = shownVolume();
  const marks = volume ? listedItems().map((item) => markOf(item, shapeOf(item))) : [];
  let ready = Boolean(state.fault || state.scan.status === "failed" || (RUN.served ? state.whole : !loading.length));
  for (const [name, plane] of Object.entries(PLANES)) {
    byId(name).classList.toggle("large", name === viewer.large);
    byId(name).classList.toggle("active", name === viewer.plane);
  }
  for (const [name, plane] of Object.entries(PLANES)) {
    if (!volume) {
      clearPane(name, name === viewer.large ? missingPicturesNote() : "");
      continue;
    }
    const { zoom, centre } = cameraOf(name, volume);
    const spanMm = wholeSpan(volume, plane).map((mm) => mm / zoom);
    ready = drawPane(name, plane, volume, { cursor: state.cursor, centre, spanMm, marks }) && ready;
  }
  if (volume && !ready && RUN.served && !state.whole) partOf(viewer.large, ".note").textContent = "Loading the whole scan…";
  byId("viewer").setAttribute("aria-busy", !ready);
  for (const id of ["verdicts", "corrections"]) byId(id).classList.toggle("idle", !judgedItem());
  hooks.drawn.forEach((hook) => hook());
}

let drawRequest = 0;

/** However many events arrive, the panes are drawn once for each frame. */
function redraw() {
  byId("viewer").setAttribute("aria-busy", true);
  drawRequest ||= requestAnimationFrame(drawViews);
}

function changeView(changes) {
  Object.assign(viewer, changes);
  if ("closeUp" in changes) viewer.cameras = {};
  if (WINDOWS.includes(changes.window)) drawThumbnails();
  byId("windows").selectedIndex = WINDOWS.includes(viewer.window) ? WINDOWS.indexOf(viewer.window) : WINDOWS.length;
  for (const button of byId("tools").children) press(button, button.dataset.tool === viewer.tool);
  byId("views").dataset.tool = viewer.tool;
  press(byId("slab"), viewer.slab);
  byId("slab-mm").hidden = !viewer.slab;
  press(byId("outline"), viewer.outlines);
  press(byId("close-up"), viewer.closeUp);
  if (state.scan) redraw();
}

/** A pane that is zoomed in follows the cursor once that leaves it. */
function moveCursor(point) {
  const volume = shownVolume();
  const within = (mm, axis) => clamp(mm, volume.origin[axis], positionOf(volume, axis, volume.size[axis] - 1));
  state.cursor = volume ? point.map(within) : [...point];
  for (const [name, camera] of Object.entries(viewer.cameras)) {
    const [x, y] = views[name]?.toScreen(state.cursor) ?? [];
    if (camera.zoom > 1 && (x < 0 || y < 0 || x > views[name].width || y > views[name].height)) camera.centre = [...state.cursor];
  }
  redraw();
}

function scrollSlices(by, name = viewer.plane) {
  const volume = shownVolume();
  if (!volume) return;
  const { through } = PLANES[name];
  viewer.plane = name;
  moveCursor(state.cursor.map((mm, axis) => (axis === through ? positionOf(volume, axis, nearestIndex(volume, axis, mm) + by) : mm)));
}

/** The point `about` keeps its place on the screen. */
function zoomPane(name, factor, about = state.cursor) {
  if (!shownVolume()) return;
  const camera = cameraOf(name, shownVolume());
  const zoom = clamp(camera.zoom * factor, 1, MOST_ZOOM);
  camera.centre = camera.centre.map((mm, axis) => about[axis] + ((mm - about[axis]) * camera.zoom) / zoom);
  camera.zoom = zoom;
  if (zoom === 1) camera.centre = camera.volume.field ? [...state.item.centre] : middleOf(camera.volume);
  redraw();
}

function panPane(name, dx, dy) {
  if (!views[name] || !shownVolume()) return;
  const { plane, scale } = views[name];
  const { centre } = cameraOf(name, shownVolume());
  centre[plane.across] -= dx / scale;
  centre[plane.down] -= (dy / scale) * plane.sign;
  redraw();
}
