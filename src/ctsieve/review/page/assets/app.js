// Going from scan to scan and from finding to finding, and what the keys and buttons do.

function drawRun() {
  Object.assign(byId("rate"), { max: RUN.stops.length - 1, value: RUN.stops.indexOf(state.stop) });
  byId("rate-name").textContent = rateText(state.stop);
  byId("rate").setAttribute("aria-valuetext", rateText(state.stop));
  drawWorklist();
  if (!state.scan) return;
  if (state.item && !readingOf(state.scan).items.includes(state.item)) {
    state.item = null; // and no neighbour takes its place, which the next key would judge
    dropDrafts(({ item }) => item === undefined);
  }
  drawPanel();
}

/** The address keeps the place across a reload. It holds numbers, so that no id enters the history. */
function keepPlace() {
  const place = { scan: state.scan.number + 1, finding: state.item?.number ?? 0, rate: state.stop.rate };
  try {
    history.replaceState(null, "", `#${new URLSearchParams(place)}`);
  } catch {
    // Firefox and Safari refuse this for some seconds after a key has been held down.
  }
}

function openItem(item) {
  Object.assign(state, { item: item ?? null, away: false });
  if (item) {
    state.cursor = [...item.centre];
    if (viewer.closeUp) viewer.cameras = {};
    for (const camera of Object.values(viewer.cameras)) if (camera.zoom > 1) camera.centre = [...item.centre];
  }
  dropDrafts((draft) => draft.scan === state.scan && [undefined, item].includes(draft.item));
  keepPlace();
  drawPanel();
  item?.card.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function openScan(scan, pick = (items) => items[0]) {
  Object.assign(state, { scan, pictures: { crops: new Map() }, whole: null, fault: "", item: null, cursor: null });
  Object.assign(viewer, { rulers: [], cameras: {} });
  for (const id of Object.keys(views)) clearPane(id);
  drawWorklist();
  scan.button.scrollIntoView({ block: "nearest" });
  openItem(pick(listedItems()));
  hooks.scanOpened.forEach((hook) => hook(scan));
}

function stepScan(by, pick) {
  if (scanBeside(by)) openScan(scanBeside(by), pick);
}

function stepItem(by) {
  const next = listedItems()[listedItems().indexOf(state.item) + by];
  if (next) openItem(next);
  else stepScan(by, (items) => items.at(by > 0 ? 0 : -1));
}

function setStop(index) {
  state.stop = RUN.stops[clamp(index, 0, RUN.stops.length - 1)];
  drawRun();
  if (state.item) openItem(state.item);
}

const enlarge = (name) => changeView({ large: name, plane: name });
const toggleTool = (tool) => changeView({ tool: viewer.tool === tool ? "scroll" : tool });
/** A key that is held down must not judge one finding after another. */
const once = (action) => (event) => event.repeat || action();

const KEYS = {
  arrowleft: () => stepItem(-1),
  arrowright: () => stepItem(1),
  arrowup: () => scrollSlices(1),
  arrowdown: () => scrollSlices(-1),
  pageup: () => scrollSlices(10),
  pagedown: () => scrollSlices(-10),
  home: () => scrollSlices(1e6),
  end: () => scrollSlices(-1e6),
  p: () => stepScan(-1),
  n: () => stepScan(1),
  w: () => showWorklist(document.querySelector("nav").hidden),
  v: () => enlarge({ axial: "coronal", coronal: "sagittal", sagittal: "axial" }[viewer.large]),
  c: () => {
    retract("away");
    if (state.item) openItem(state.item);
  },
  g: () => changeView({ closeUp: !viewer.closeUp }),
  ".": () => zoomPane(viewer.plane, 1.25),
  ",": () => zoomPane(viewer.plane, 0.8),
  m: () => changeView({ slab: !viewer.slab }),
  o: () => changeView({ outlines: !viewer.outlines }),
  d: () => toggleTool("ruler"),
  escape: () => {
    closeMessages();
    changeView({ tool: "scroll", rulers: [] });
  },
  backspace: () => removeRuler(),
  delete: () => removeRuler(),
  x: once(clearVerdict),
  z: (event) => once(event.shiftKey ? redo : undo)(event),
  y: once(redo),
  k: () => byId(judgedItem() ? "comment" : "scan-comment").focus(),
  "-": () => setStop(RUN.stops.indexOf(state.stop) - 1),
  "+": () => setStop(RUN.stops.indexOf(state.stop) + 1),
  "=": () => KEYS["+"](),
  s: once(saveVerdicts),
  l: () => byId("load-file").click(),
  "?": () => byId("keys").showModal(),
  ...Object.fromEntries(VERDICTS.map((verdict) => [verdict[0], once(() => judge(verdict))])),
  ...Object.fromEntries(WINDOWS.map((preset, n) => [n + 1, () => changeView({ window: preset })])),
};

function onKey(event) {
  const { target, key } = event;
  // Letters that are typed in a field or a menu, or on the way between them, are never commands.
  if (target.matches("input[type=text], input[type=search], select, #remarks *")) return onFieldKey(event);
  if (target.matches("input[type=range]") && /^(Arrow|Page|Home|End)/.test(key)) return;
  const action = KEYS[key.toLowerCase()];
  const withModifier = event.altKey || ((event.ctrlKey || event.metaKey) && !/^[yz]$/i.test(key));
  if (!action || withModifier || byId("keys").open) return;
  event.preventDefault();
  action(event);
}

function listenToControls() {
  const buttons = { worklist: "w", previous: "p", next: "n", slab: "m", outline: "o", "close-up": "g", centre: "c", clear: "x", undo: "z", redo: "y", save: "s", load: "l", help: "?" };
  for (const [id, key] of Object.entries(buttons)) byId(id).onclick = KEYS[key];
  for (const button of byId("verdicts").children) button.onclick = () => judge(button.dataset.verdict);
  for (const button of byId("tools").children) button.onclick = () => changeView({ tool: button.dataset.tool });
  for (const name of Object.keys(PLANES)) partOf(name, "button").onclick = () => enlarge(name);
  byId("from-ruler").onclick = correctFromRulers;
  byId("compare").onclick = () => setCompare(!state.compare);
  byId("windows").onchange = ({ target }) => changeView({ window: WINDOWS[target.selectedIndex] });
  byId("slab-mm").onchange = redraw;
  byId("rate").oninput = ({ target }) => setStop(Number(target.value));
  byId("filter").oninput = byId("sort").onchange = drawWorklist;
  byId("show").onchange = ({ target }) => (target.value === "Disputed" && !state.compare ? setCompare(true) : drawWorklist());
  byId("load-file").onchange = async ({ target }) => {
    if (target.files.length) await loadVerdicts(target.files[0]);
    target.value = "";
    drawRun();
  };
}

async function start() {
  const place = new URLSearchParams(location.hash.slice(1));
  RUN.scans.forEach(listedScan);
  for (const [id, choices] of [["show", FILTERS], ["sort", ORDERS]]) byId(id).append(...Object.keys(choices).map((name) => new Option(name)));
  byId("windows").append(...WINDOWS.map(({ name }) => new Option(name)), Object.assign(new Option("Own window"), { hidden: true, disabled: true }));
  state.stop = RUN.stops.find((stop) => stop.rate === Number(place.get("rate"))) ?? state.stop;
  showWorklist(!isNarrow());
  changeView({});
  await keeper.start();
  byId("reader").value = state.reader;
  drawRun();
  const readable = RUN.scans.filter(({ status }) => status !== "failed");
  const scan = RUN.scans.find(({ number }) => number === place.get("scan") - 1) ?? readable.find((each) => unjudgedOf(each).length) ?? readable[0] ?? RUN.scans[0];
  if (!scan) return say("This run has no scans.");
  listenToControls();
  listenToFields();
  Object.keys(PLANES).forEach((name) => listenToPane(name));
  addEventListener("keydown", onKey);
  openScan(scan, (items) => scan.findings[place.get("finding") - 1] ?? items[0]);
  new ResizeObserver(redraw).observe(byId("views"));
  hooks.started.forEach((hook) => hook());
  if (isConsensus(state.reader)) setCompare(true);
}
