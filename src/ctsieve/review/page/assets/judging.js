// What a reader says of a finding or a scan, and how it becomes a row.

const SCROLLED_OFF_MM = 10;

/** The chosen item, unless the cursor has left it: the reader may then mean something else. */
function judgedItem() {
  const { item, cursor, away } = state;
  if (!item || away) return null;
  if (holds(item, cursor)) return item;
  return distance(item.centre, cursor) > radiusOf(item) + SCROLLED_OFF_MM || itemAt(cursor) ? null : item;
}

/** This reader's row on an item. Without one, it is that on the whole scan. */
function rowOn(scan, item) {
  const { scanRow } = readingOf(scan);
  return item ? ownRow(item) : scanRow;
}

/** The cells that say what a new row speaks of. */
function subjectCells(scan, item) {
  const cells = { seriesuid: scan.id, scan_key: scan.key, reader: state.reader };
  if (!item) return cells;
  if (!item.lesion) return { ...cells, ...positionCells(item.centre), diameter_mm: item.diameter_mm?.toString(), probability: String(item.probability) };
  return { ...cells, ...cellsOf(item.row, [...POSITION, "probability", "added", "outline", ...RUN.measuredNumbers, ...RUN.measuredWords]) };
}

/** A row that was typed, or made on another run, moves to the finding that the reader now sees it on. */
function changeOn(scan, item, cells) {
  const [row, subject] = [rowOn(scan, item), subjectCells(scan, item)];
  if (!row) return revised(heldRow(subject), { ...subject, ...cells });
  const moves = item && !item.lesion && liesBeside(row, item) && (!row.added || goesByOutline(row));
  return revised(row, { scan_key: scan.key, ...(moves && cellsOf(subject, [...POSITION, "diameter_mm"])), ...cells });
}

/** Gives the step, if anything has changed. */
function record(scan, item, cells, more = []) {
  const change = changeOn(scan, item, cells);
  let step;
  if (says(change.was) && change.was !== rowOn(scan, item)) {
    warn(`Nothing was saved on ${nameOf(scan, item)}, since you have judged another mark within ${RUN.samePlaceMm} mm of it. Change that one.`);
  } else if (!saySame(change.was, change.now) || (says(change.was) && !sameSubject(change.was, change.now))) step = commit([change, ...more]);
  drawRun();
  return step;
}

/** To correct a finding or to answer on it is to say that it is a lesion, unless the reader has said otherwise. */
function correct(scan, item, given) {
  const cells = { ...cellsOf(rowOn(scan, item), JUDGEMENT), ...given };
  if (given.corrected_type !== undefined && (cells.corrected_type || item.type) !== "part-solid") cells.corrected_solid_mm = "";
  if (Object.values(given).some(Boolean)) cells.verdict ||= "accept";
  return record(scan, item, cells);
}

function chosenForVerdict() {
  const item = judgedItem();
  if (item) retract("away");
  else if (!state.item) say(`Nothing was judged, since no finding of ${scanName(state.scan)} is chosen.`, "away");
  else {
    const adding = RUN.served ? ", or I to add a lesion" : "";
    say(`Nothing was judged, since the cursor has left ${nameOf(state.scan, state.item)}. Click the finding that you mean, or press C to return${adding}.`, "away");
  }
  return item;
}

/** Giving a verdict twice changes nothing, so a double click is harmless. */
function judge(verdict) {
  const item = chosenForVerdict();
  if (item) record(state.scan, item, { verdict });
}

function clearVerdict() {
  const [{ scan }, item] = [state, chosenForVerdict()];
  if (!ownRow(item)) return;
  const reopened = (item.flagged || isFlagged(item)) && verdictOf(item) && readingOf(scan).fullyRead;
  if (reopened) say(`${scanName(scan)} no longer counts as fully read, since ${itemName(item)} has no verdict.`);
  record(scan, item, cellsOf({}, item.lesion ? SAID : JUDGEMENT), reopened ? [changeOn(scan, null, { verdict: "" })] : []);
}
