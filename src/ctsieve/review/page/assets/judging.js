// What a reader does to a finding: judge it, correct it, comment on it, and undo that.

const SCROLLED_OFF_MM = 10;

/** The chosen item, unless the cursor has left it: the reader may then mean something else. */
function judgedItem() {
  const { item, cursor, away } = state;
  if (!item || away) return null;
  if (holds(item, cursor)) return item;
  return distance(item.centre, cursor) > radiusOf(item) + SCROLLED_OFF_MM || itemAt(cursor) ? null : item;
}

/** The cells that say what a new row speaks of. Without an item, that is the whole scan. */
function subjectCells(scan, item) {
  const cells = { seriesuid: scan.id, scan_key: scan.key, reader: state.reader };
  if (!item) return cells;
  if (!item.lesion) return { ...cells, ...positionCells(item.centre), diameter_mm: item.diameter_mm?.toString(), probability: String(item.probability) };
  const copied = [...POSITION, "probability", "added", "outline", ...RUN.measuredNumbers, ...RUN.measuredWords];
  return { ...cells, ...Object.fromEntries(copied.map((name) => [name, item.row[name]])) };
}

function changeOn(item, cells) {
  const was = item ? ownRow(item) : readingOf(state.scan).scanRow;
  return revised(was, { ...(was ? { scan_key: state.scan.key } : subjectCells(state.scan, item)), ...cells });
}

function record(item, cells, more = []) {
  const change = changeOn(item, cells);
  if (!sameCells(change.was, cells, Object.keys(cells))) commit([change, ...more]);
  drawRun();
}

function chosenForVerdict() {
  const item = judgedItem();
  if (item) say("");
  else if (!state.item) say("No finding is chosen.");
  else {
    const adding = RUN.served ? ", or I to add a lesion" : "";
    say(`Nothing was judged, since the cursor has left ${nameOf(state.item)}. Click the finding that you mean, or press C to return${adding}.`);
  }
  return item;
}

/** Giving a verdict twice changes nothing, so a double click is harmless. */
function judge(verdict) {
  const item = chosenForVerdict();
  if (item) record(item, { verdict });
}

function clearVerdict() {
  const item = chosenForVerdict();
  if (!ownRow(item)) return;
  const cells = Object.fromEntries(["verdict", ...CORRECTED, ...(item.lesion ? ["comment"] : [])].map((name) => [name, ""]));
  const reopened = item.flagged && readingOf(state.scan).fullyRead;
  if (reopened) say("The scan no longer counts as fully read, since a flagged finding has no verdict.");
  record(item, cells, reopened ? [changeOn(null, { verdict: "" })] : []);
}

function undo() {
  if (!book.steps.length) return say("There is nothing to undo.");
  const changes = undoStep();
  drawRun();
  if (!changes.length) return say("That was not undone, since another tab has changed it.");
  const row = changes.at(-1).now ?? changes.at(-1).was;
  const scan = RUN.scans.find(({ id }) => id === row.seriesuid);
  const pick = (items) => (centreOf(row) && smallest(items, (item) => distance(item.centre, centreOf(row)))) || items[0];
  if (scan && scan !== state.scan) openScan(scan, pick);
  else if (scan && centreOf(row) && !row.added) openItem(pick(readingOf(scan).items));
  say("Undone.");
}

/** To correct a finding is to say that it is a lesion, unless the reader has said otherwise. */
function correct(given) {
  const cells = { ...Object.fromEntries(CORRECTED.map((name) => [name, ownRow(state.item)?.[name] ?? ""])), ...given };
  if (!cells.corrected_long_mm && "corrected_long_mm" in given) cells.corrected_short_mm = "";
  if ((cells.corrected_type || state.item.type) !== "part-solid") cells.corrected_solid_mm = "";
  const fault = correctionFault(cells);
  say(fault ? `Not corrected: ${fault}` : "");
  if (fault) return drawRemarks(true);
  for (const name of CORRECTED_SIZES) cells[name] &&= String(numberOf(cells[name]));
  record(state.item, { ...cells, verdict: verdictOf(state.item) ?? (Object.values(cells).some(Boolean) ? "accept" : "") });
}

function correctFromRulers() {
  const crosses = ({ pane, from, to }) => pane in PLANES && distance(state.item.centre, from.map((mm, axis) => (mm + to[axis]) / 2)) <= Math.max(radiusOf(state.item), distance(from, to) / 2);
  const [long, short] = viewer.rulers.filter(crosses).slice(-2).map(({ from, to }) => distance(from, to)).sort((a, b) => b - a);
  if (long) return correct({ corrected_long_mm: long.toFixed(1), corrected_short_mm: short?.toFixed(1) ?? "" });
  changeView({ tool: "ruler" });
  say("Drag across the lesion once, or along both axes, and choose this button again.");
}

/** Verdicts that were given before any name become that reader's. */
function setReader(typed) {
  const name = cleanName(typed) || RUN.reader || "";
  const unnamed = state.reader || !name ? [] : allRows().filter((row) => !row.reader);
  state.reader = allRows().map(readerOf).find((known) => known.toLowerCase() === name.toLowerCase()) ?? name;
  if (unnamed.length) {
    const named = merging(unnamed.map((row) => ({ ...row, reader: state.reader })), "What was judged without a name");
    applyChanges([...named, ...named.map(({ now }) => ({ was: heldRow({ ...now, reader: "" }) }))]);
  }
  book.steps = [];
  byId("reader").value = state.reader;
  keeper.readerChanged();
  if (isConsensus(state.reader) !== state.compare) setCompare(!state.compare);
  drawRun();
}

async function setCompare(compare) {
  state.compare = compare;
  press(byId("compare"), compare);
  try {
    if (compare) await keeper.showEveryone();
  } catch (error) {
    return say(error.message);
  }
  drawRun();
  if (!state.compare) return;
  const others = new Set(allRows().map(readerOf).filter((reader) => reader !== state.reader));
  const disputes = RUN.scans.reduce((sum, scan) => sum + tally(scan).disputed, 0);
  const where = isConsensus(state.reader) ? "" : " on the scans that you have finished";
  say(others.size ? `${counted(disputes, "dispute")}${where}. The other readers are: ${[...others].join(", ")}.` : "No other reader has judged anything yet.");
}
