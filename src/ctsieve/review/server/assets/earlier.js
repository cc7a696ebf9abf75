// The patient's earlier exam beside the large picture, at the place that the cursor has in it.

let showEarlier = true;
let beside = null;

async function openEarlier() {
  const scan = showEarlier && state.scan.earlier?.[byId("earlier-exams").selectedIndex];
  byId("earlier").hidden = !scan;
  byId("views").classList.toggle("paired", Boolean(scan));
  const opened = (beside = scan ? { scan, later: state.scan, note: "Aligning the earlier exam…" } : null);
  redraw();
  if (!scan) return;
  partOf("earlier", "figcaption").textContent = `Earlier: ${scan.date}`;
  try {
    opened.volume = await WholeScan.of(scan, opening.signal);
  } catch (error) {
    opened.note = error.message;
  }
  redraw();
}

function offerEarlier() {
  const exams = state.scan.earlier ?? [];
  byId("earlier-exams").hidden = !exams.length;
  byId("earlier-exams").replaceChildren(...exams.map((scan) => new Option(`Beside ${scan.date}`)), new Option("This exam alone"));
  byId("earlier-exams").selectedIndex = showEarlier ? 0 : exams.length;
  openEarlier();
}

/** One question at a time. Until its answer comes, the last shift serves. */
async function follow(pair) {
  const point = [...state.cursor];
  if (pair.asking || pair.failed || String(point) === String(pair.asked)) return;
  pair.asking = true;
  try {
    const found = await askJson(`${pathOf(pair.later)}/earlier/${RUN.scans.indexOf(pair.scan)}`, { body: { point } });
    Object.assign(pair, { asked: point, shift: found.point.map((mm, axis) => mm - point[axis]), trusted: found.trusted });
  } catch (error) {
    Object.assign(pair, { failed: true, shift: null, note: error.message });
  }
  pair.asking = false;
  redraw();
}

function drawEarlier() {
  const large = views[viewer.large];
  if (!beside) return;
  if (beside.volume && state.whole) follow(beside);
  const { scan, volume, shift, trusted } = beside;
  if (!shift || !large) return clearPane("earlier", beside.note);
  const shifted = (point) => point.map((mm, axis) => mm + shift[axis]);
  const cursor = shifted(state.cursor);
  const { through } = large.plane;
  if (indexOf(volume, through, cursor[through]) !== nearestIndex(volume, through, cursor[through])) return clearPane("earlier", "The earlier exam does not reach this far.");
  for (const side of [".left", ".right", ".top", ".bottom"]) partOf("earlier", side).textContent = partOf(viewer.large, side).textContent;
  const counts = (item) => (verdictOf(item) ? verdictOf(item) !== "reject" : isFlagged(item));
  const marks = readingOf(scan).items.filter(counts).map((item) => markOf(item, volume.shapeOf(item)));
  const spanMm = [large.width / large.scale, large.height / large.scale];
  const ready = drawPane("earlier", large.plane, volume, { cursor, centre: shifted(large.centre), spanMm, marks });
  if (!ready || beside.asking) byId("viewer").setAttribute("aria-busy", true);
  if (!trusted) partOf("earlier", ".note").textContent = "The alignment is only approximate here.";
}

/** Whose each scan is takes a look at its files, so the page opens first. */
async function loadExams() {
  const scans = new Map(RUN.scans.map((scan) => [scan.id, scan]));
  const known = await askJson("exams").catch(() => ({ scans: {} })); // the bar tells of a lost server
  for (const [id, exam] of Object.entries(known.scans)) {
    Object.assign(scans.get(id), exam, { earlier: exam.earlier.map((other) => scans.get(other)) });
  }
  byId("exams-note").hidden = Boolean(known.complete);
  drawRun();
  if (!known.complete) return setTimeout(loadExams, POLL_MS);
  if (known.fault) say(`The scans' patients and dates could not be read. ${known.fault}`);
  offerEarlier();
}
