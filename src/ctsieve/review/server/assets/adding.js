// What only a reader of the whole scan can do: add a lesion, and say that nothing else is there.

const DRAG_INSTEAD = "To add a lesion of its own there, drag across it.";
const measuring = new Set(); // the lesions that this page has asked about

const isSameLesion = (item, row) => distance(item.centre, centreOf(row)) <= reachOf(item.row ?? item, row);

function isInOutline(item, whole, point) {
  const shape = whole.shapeOf(item);
  return Boolean(shape && valueAt(shape, shape.mask, point));
}

/** What a new lesion could be mistaken for. A finding that the reader never saw is not among it. */
const markedItems = (scan) => readingOf(scan).items.filter((item, rank) => item.flagged || isFlagged(item) || rank < RUN.bestFew || item.said.length);

/** The lesion is saved at once, where it was clicked. Its outline and sizes follow. */
function addLesion(point, acrossMm) {
  const { scan, whole } = state;
  if (!whole) return say("A lesion can be added once the whole scan is shown.");
  if (!covers(whole, point)) return say("That point lies outside the scan.");
  changeView({ tool: "scroll" });
  const cells = filled({ ...subjectCells(scan), ...positionCells(point), verdict: "accept", added: "1", diameter_mm: acrossMm?.toFixed(2) });
  const isInside = (item) => isInOutline(item, whole, point);
  const near = markedItems(scan).filter((item) => isSameLesion(item, cells) || (!acrossMm && isInside(item)));
  const marked = smallest(near, (item) => distance(item.centre, point));
  if (marked) {
    const isMeant = isSameLesion(marked, cells) && (isInside(marked) || !whole.shapeOf(marked)) && listedItems().includes(marked);
    openItem(marked);
    if (!isMeant) return warn(`Nothing was added, since that point belongs to ${nameOf(scan, marked)}. ${DRAG_INSTEAD}`, "add");
    record(scan, marked, { verdict: "accept" });
    return say(`That is ${nameOf(scan, marked)}, and it is accepted.`, "add");
  }
  if (says(heldRow(cells))) return warn(`Nothing was added, since you have a verdict on that very place of ${scanName(scan)}.`, "add");
  retract("add");
  const [{ now }] = commit([revised(heldRow(cells), cells)]).changes;
  openItem(readingOf(scan).items.find((item) => ownRow(item) === now));
  drawRun();
  measureLesion(whole, now, true);
}

const isUnmeasured = (row) => row?.added && row.time && !["outline", ...RUN.measuredWords].some((name) => row[name]);
const keyOf = (row) => [row.seriesuid, readerOf(row), centreOf(row)].join();

/** A reload or a lost server may have come between saving a lesion and measuring it. */
function measureLeftLesions() {
  const rows = state.whole ? readingOf(state.scan).items.map(ownRow).filter(isUnmeasured) : [];
  for (const row of rows) if (!measuring.has(keyOf(row))) measureLesion(state.whole, row, false);
}

async function measureLesion(whole, clicked, isNew) {
  const { scan } = whole;
  const [name, topic] = [nameOf(scan, { lesion: true }), keyOf(clicked)];
  measuring.add(topic);
  say(`Measuring ${name}…`, topic);
  let found;
  try {
    found = await askJson(`${pathOf(scan)}/measure`, { body: { point: centreOf(clicked), diameter: Number(clicked.diameter_mm) || undefined } });
    await whole.outlined;
  } catch (error) {
    if (error.status === 422 && isNew) return withdrawLesion(clicked, `Nothing was added to ${scanName(scan)}. ${error.message}`);
    return warn(`${capitalised(name)} is saved, but was not measured. ${error.message}`, topic);
  }
  retract(topic);
  const was = heldRow(clicked);
  if (!isUnmeasured(was)) return measuring.delete(topic);
  const lesion = readingOf(scan).items.find((item) => ownRow(item) === was);
  let cells = { ...found.cells, ...(found.centre && positionCells(found.centre)) };
  const isNeighbour = (item) => item !== lesion && (isSameLesion(item, { ...was, ...cells }) || isInOutline(item, whole, found.centre));
  const neighbour = found.centre && markedItems(scan).find(isNeighbour);
  if (neighbour && isNew && !was.diameter_mm && saySame(was, clicked)) {
    return withdrawLesion(clicked, `Nothing was added, since the outline there is that of ${nameOf(scan, neighbour)}. ${DRAG_INSTEAD}`);
  }
  const occupant = heldRow({ ...was, ...cells });
  if (neighbour || (occupant !== was && says(occupant))) cells = found.clicked;
  if (lesion?.lesion) lesion.centre = centreOf({ ...was, ...cells }); // so that it stays the chosen one
  amendSteps(was, cells);
  if (!sameCells(was, cells, Object.keys(cells))) applyChanges([revised(was, cells)]);
  drawRun();
  const why = neighbour ? `, which would be that of ${itemName(neighbour)}` : "";
  if (!cells.outline) warn(`${capitalised(name)} has no outline${why}. Give its size, or take it with the ruler.`, topic);
  if (found.notice) say(found.notice);
}

function withdrawLesion(clicked, reason) {
  const was = heldRow(clicked);
  if (says(was)) applyChanges([{ was }]);
  forgetSteps(clicked);
  measuring.delete(keyOf(clicked));
  retract(keyOf(clicked));
  drawRun();
  warn(reason, "add");
}

function setFullyRead(read) {
  const { scan, whole } = state;
  const unjudged = unjudgedOf(scan);
  if (read && !whole) return say(`${scanName(scan)} can be marked as fully read once all of it is shown.`, "read");
  if (read && unjudged.length && !readingOf(scan).fullyRead) {
    openItem(unjudged[0]);
    return say(`${scanName(scan)} is not marked as fully read: first judge ${counted(unjudged.length, "flagged finding")}, starting with #${unjudged[0].number}.`, "read");
  }
  retract("read");
  record(scan, null, { verdict: read ? FULLY_READ : "" });
}
