// The page's state, and what the mouse and the keys do to it.

const SLAB_MM = 10;
const DRAG_PIXELS = 6; // for each slice
const WHEEL_PIXELS = 40;
const WINDOWS = [
  { name: "Lung", level: -600, width: 1500 },
  { name: "Soft tissue", level: 40, width: 400 },
  { name: "Bone", level: 400, width: 1800 },
];
const { window_hu: modelWindow, region } = RUN.scans.find((scan) => scan.window_hu) ?? {};
if (modelWindow) {
  WINDOWS.push({ name: "Model's", level: (modelWindow[0] + modelWindow[1]) / 2, width: modelWindow[1] - modelWindow[0] });
}

const state = {
  stop: RUN.stops.find((stop) => stop.threshold === null),
  window: WINDOWS[{ lung: 0, "soft-tissue": 1, spine: 2 }[region]] ?? WINDOWS.at(-1),
  scan: null,
  pictures: null,
  finding: null,
  cursor: null,
  plane: "axial",
  slab: false,
  outline: true,
};
const views = {};
const picturesOf = (finding) => state.pictures?.findings[state.scan.findings.indexOf(finding)];
const listed = () => listedFindings(state.scan, state.stop);
const press = (button, pressed) => button.setAttribute("aria-pressed", pressed);

function drawViews() {
  const { finding, cursor } = state;
  WINDOWS.forEach((preset, n) => press(byId("windows").children[n], preset === state.window));
  press(byId("slab"), state.slab);
  press(byId("outline"), state.outline);
  const { cube, slice } = picturesOf(finding) ?? {};
  byId("finding").setAttribute("aria-busy", !cube);
  if (!cube) {
    // Never leave the last patient's picture beside this one's numbers.
    for (const canvas of byId("finding").querySelectorAll("canvas")) canvas.width = 0;
    return;
  }
  const greys = greysOf(state.window);
  const radiusMm = (finding.long_axis_mm ?? finding.diameter_mm ?? 10) / 2;
  for (const [name, plane] of Object.entries(PLANES)) {
    const view = new View(byId(name).querySelector("canvas"), plane, finding.centre, [cube.field, cube.field]);
    const index = nearestIndex(cube, plane.through, cursor[plane.through]);
    const reach = state.slab ? Math.max(1, Math.round((SLAB_MM / cube.step[plane.through] - 1) / 2)) : 0;
    const mm = positionOf(cube, plane.through, index);
    const near = Math.abs(mm - finding.centre[plane.through]) <= radiusMm + (reach + 0.5) * cube.step[plane.through];
    view.image(cube, greys, index - reach, index + reach);
    if (state.outline && cube.mask) view.outline(cube, index - reach, index + reach);
    if (state.outline && !cube.mask && near) view.ring(finding.centre, radiusMm + 2, [3, 5]);
    if (state.outline) view.cursor(cursor, radiusMm + 5);
    view.scaleBar();
    const slab = state.slab ? `\nMIP ${((2 * reach + 1) * cube.step[plane.through]).toFixed(0)} mm` : "";
    byId(name).querySelector(".place").textContent = `${"xyz"[plane.through]} ${mm.toFixed(1)} mm${slab}`;
    byId(name).classList.toggle("active", name === state.plane);
    views[name] = view;
  }
  const places = [["whole-slice", PLANES.axial, slice, greys], ["projection", PLANES.coronal, state.pictures.projection]];
  for (const [id, plane, picture, shades] of places) {
    const view = View.ofWhole(byId(id).querySelector("canvas"), plane, picture);
    view.image(picture, shades, 0);
    view.ring(finding.centre, radiusMm + 6);
    view.scaleBar();
  }
  byId("whole-slice").querySelector(".place").textContent = `W ${Math.round(state.window.width)} / C ${Math.round(state.window.level)}`;
}

function drawFindings() {
  const hadFocus = byId("findings").contains(document.activeElement);
  const findings = listed();
  const buttons = findings.map((finding) => {
    const button = element("button", isFlagged(finding, state.stop) ? "" : "below", element("canvas"), findingLines(state.scan, finding, state.stop));
    button.setAttribute("aria-current", finding === state.finding);
    button.onclick = () => openFinding(finding);
    return button;
  });
  byId("findings").replaceChildren(...buttons);
  const greys = greysOf(state.window);
  findings.forEach((finding, n) => {
    const cube = picturesOf(finding)?.cube;
    if (!cube) return;
    const view = new View(buttons[n].firstChild, PLANES.axial, finding.centre, [0.7 * cube.field, 0.7 * cube.field]);
    view.image(cube, greys, nearestIndex(cube, 2, finding.centre[2]));
  });
  const current = buttons[findings.indexOf(state.finding)];
  current?.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (hadFocus) current?.focus();
}

function drawScan() {
  const { scan, finding, stop } = state;
  byId("scan-id").textContent = scan.id;
  byId("scan-facts").textContent = scanFacts(scan);
  byId("scan-status").replaceChildren(...scanStatus(scan, stop));
  byId("progress").textContent = progressText(stop);
  byId("finding").hidden = !finding;
  scan.button.replaceChildren(...scanLines(scan, stop));
  drawFindings();
  if (!finding) return;
  byId("facts").replaceChildren(...findingFacts(finding, stop));
  for (const button of byId("verdicts").children) press(button, button.dataset.verdict === finding.verdict);
  drawViews();
}

function drawRun() {
  byId("rate").value = RUN.stops.indexOf(state.stop);
  byId("rate-name").textContent = rateText(state.stop);
  byId("rate").setAttribute("aria-valuetext", rateText(state.stop));
  byId("run-summary").textContent = runSummary(state.stop);
  for (const scan of RUN.scans) scan.button.replaceChildren(...scanLines(scan, state.stop));
  if (state.scan) openFinding(listed().includes(state.finding) ? state.finding : listed().at(-1));
}

function openFinding(finding) {
  if (finding !== state.finding) Object.assign(state, { finding, cursor: finding && [...finding.centre] });
  // The address keeps the place across a reload. It holds numbers, so that no id enters the history.
  const place = { scan: RUN.scans.indexOf(state.scan) + 1, finding: state.scan.findings.indexOf(finding) + 1, rate: state.stop.rate };
  history.replaceState(null, "", `#${new URLSearchParams(place)}`);
  drawScan();
}

async function openScan(scan, pick = (findings) => findings[0]) {
  state.scan?.button.removeAttribute("aria-current");
  scan.button.setAttribute("aria-current", true);
  scan.button.scrollIntoView({ block: "nearest" });
  Object.assign(state, { scan, pictures: null });
  openFinding(pick(listed()));
  if (!scan.findings.length) return;
  try {
    const pictures = await loadPictures(scan);
    if (state.scan !== scan) return;
    state.pictures = pictures;
    drawScan();
  } catch (error) {
    say(`Could not load the pictures of ${scan.id}. ${error.message}`);
  }
}

function stepScan(by, pick) {
  const scans = RUN.scans.filter((scan) => !scan.button.hidden || scan === state.scan);
  const next = scans[scans.indexOf(state.scan) + by];
  if (next) openScan(next, pick);
}

function stepFinding(by) {
  const next = listed()[listed().indexOf(state.finding) + by];
  if (next) openFinding(next);
  else stepScan(by, (findings) => findings.at(by > 0 ? 0 : -1));
}

function moveCursor(point, plane = state.plane) {
  const cube = picturesOf(state.finding)?.cube;
  if (!cube) return;
  Object.assign(state, { plane, cursor: point.map((mm, axis) => positionOf(cube, axis, nearestIndex(cube, axis, mm))) });
  drawViews();
}

function scrollSlices(by, plane = state.plane) {
  const cube = picturesOf(state.finding)?.cube;
  if (cube) moveCursor(state.cursor.map((mm, axis) => mm + (axis === PLANES[plane].through) * by * cube.step[axis]), plane);
}

function change(changes) {
  Object.assign(state, changes);
  if (changes.window) drawFindings();
  if (state.finding) drawViews();
}

function judge(verdict) {
  if (!picturesOf(state.finding)) return;
  setVerdict(state.scan, state.finding, state.finding.verdict === verdict ? null : verdict);
  drawScan();
}

function setStop(index) {
  state.stop = RUN.stops[clamp(index, 0, RUN.stops.length - 1)];
  drawRun();
}

const KEYS = {
  arrowleft: () => stepFinding(-1),
  arrowright: () => stepFinding(1),
  arrowup: () => scrollSlices(1),
  arrowdown: () => scrollSlices(-1),
  p: () => stepScan(-1),
  n: () => stepScan(1),
  v: () => change({ plane: { axial: "coronal", coronal: "sagittal", sagittal: "axial" }[state.plane] }),
  c: () => state.finding && moveCursor(state.finding.centre),
  m: () => change({ slab: !state.slab }),
  o: () => change({ outline: !state.outline }),
  "-": () => setStop(RUN.stops.indexOf(state.stop) - 1),
  "+": () => setStop(RUN.stops.indexOf(state.stop) + 1),
  "=": () => KEYS["+"](),
  s: saveVerdicts,
  l: () => byId("load-file").click(),
  "?": () => byId("keys").showModal(),
  ...Object.fromEntries(VERDICTS.map((verdict) => [verdict[0], (event) => event.repeat || judge(verdict)])),
  ...Object.fromEntries(WINDOWS.map((preset, n) => [n + 1, () => change({ window: preset })])),
};

function listenToView(name) {
  const canvas = byId(name).querySelector("canvas");
  let drag = null;
  let wheeled = 0;
  canvas.onwheel = (event) => {
    if (event.ctrlKey) return;
    event.preventDefault();
    wheeled += event.deltaMode ? event.deltaY * WHEEL_PIXELS : event.deltaY;
    if (Math.abs(wheeled) < WHEEL_PIXELS) return;
    scrollSlices(-Math.sign(wheeled), name);
    wheeled = 0;
  };
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, y: event.clientY, button: event.button, window: state.window, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) return;
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    if (drag.button === 2) {
      const { level, width } = drag.window;
      change({ window: { level: level + (dy * width) / 400, width: clamp(width * 2 ** (dx / 150), 50, 4000) } });
    } else if (Math.abs(dy) >= DRAG_PIXELS) {
      scrollSlices(-Math.trunc(dy / DRAG_PIXELS), name);
      Object.assign(drag, { y: event.clientY, moved: true });
    }
  };
  canvas.onpointerup = (event) => {
    if (drag?.button === 0 && !drag.moved && views[name]) moveCursor(views[name].moved(state.cursor, event.offsetX, event.offsetY), name);
  };
  canvas.onlostpointercapture = () => (drag = null);
}

function listen() {
  Object.keys(PLANES).forEach(listenToView);
  const buttons = { slab: "m", outline: "o", centre: "c", save: "s", load: "l", help: "?" };
  for (const [id, key] of Object.entries(buttons)) byId(id).onclick = KEYS[key];
  for (const button of byId("verdicts").children) button.onclick = () => judge(button.dataset.verdict);
  WINDOWS.forEach((preset, n) => {
    byId("windows").append(Object.assign(element("button", "", preset.name), { onclick: KEYS[n + 1], title: n + 1 }));
  });
  byId("rate").oninput = ({ target }) => setStop(Number(target.value));
  byId("rate").onpointerup = ({ target }) => target.blur(); // give the arrow keys back
  byId("message").onclick = () => say("");
  byId("filter").oninput = ({ target }) => {
    const text = target.value.trim().toLowerCase();
    for (const scan of RUN.scans) scan.button.hidden = !scan.id.toLowerCase().includes(text) && scan.status !== text;
  };
  byId("load-file").onchange = async ({ target }) => {
    if (target.files.length) await loadVerdicts(target.files[0]);
    target.value = "";
    drawRun();
  };
  addEventListener("keydown", (event) => {
    const taken = event.target === byId("filter") || (event.target === byId("rate") && event.key.startsWith("Arrow"));
    const action = KEYS[event.key.toLowerCase()];
    if (!action || taken || byId("keys").open || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
  addEventListener("storage", () => {
    recallVerdicts();
    drawRun();
  });
  addEventListener("beforeunload", (event) => onlyInMemory.size && event.preventDefault());
  new ResizeObserver(() => state.finding && drawViews()).observe(byId("axial"));
}

function start() {
  const place = new URLSearchParams(location.hash.slice(1));
  for (const scan of RUN.scans) {
    scan.button = Object.assign(element("button"), { onclick: () => openScan(scan), title: [scan.id, ...scan.reasons].join("\n") });
    byId("scans").append(scan.button);
  }
  state.stop = RUN.stops.find((stop) => stop.rate === Number(place.get("rate"))) ?? state.stop;
  recallVerdicts();
  drawRun();
  const scan = RUN.scans[place.get("scan") - 1] ?? RUN.scans.find(({ findings }) => findings.length) ?? RUN.scans[0];
  if (!scan) return say("This run has no scans.");
  listen();
  const asked = scan.findings[place.get("finding") - 1];
  openScan(scan, (findings) => (findings.includes(asked) ? asked : findings[0]));
}

start();
