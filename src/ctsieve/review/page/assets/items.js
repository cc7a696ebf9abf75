// What a scan lists: its findings, and the lesions that readers added, each with what they said.

const isFlagged = (item, stop = state.stop) => !item.lesion && (stop.threshold === null ? item.flagged : item.probability >= stop.threshold);
const ownRow = (item) => item?.said?.find(isOwn);
const verdictOf = (item) => ownRow(item)?.verdict;
const radiusOf = (item) => (item.long_axis_mm ?? item.diameter_mm ?? RUN.unknownDiameterMm) / 2;

/** Ready a scan that the run describes. */
function listedScan(scan, index) {
  scan.findings.forEach((finding, n) => (finding.number = n + 1));
  return Object.assign(scan, { number: scan.number ?? index, lesions: [], candidates: [...scan.findings, ...(scan.unpictured ?? [])] });
}

/** It takes over one of the `earlier` lesions, so that the chosen one stays so while its row changes. */
function lesionOf(rows, earlier) {
  const [row, apart] = [rows.find(isOwn) ?? leadOf(rows), (item) => distance(item.centre, centreOf(row))];
  const lesion = smallest([...earlier].filter((item) => apart(item) <= RUN.samePlaceMm), apart) ?? { lesion: true };
  earlier.delete(lesion);
  for (const column of RUN.measuredNumbers) lesion[column] = row[column] ? Number(row[column]) : undefined;
  for (const column of RUN.measuredWords) lesion[column] = row[column];
  return Object.assign(lesion, { row, centre: centreOf(row), said: rows });
}

/** Give the findings their rows, and make lesions of the others. Rejections of nothing are `idle`. */
function assignRows(scan, rows, shown = (group) => group) {
  const [earlier, idle] = [new Set(scan.lesions), []];
  for (const finding of scan.findings) finding.said = [];
  scan.lesions = [];
  for (const place of placesOn(scan, rows)) {
    const said = shown(place.rows);
    if (place.finding) place.finding.said = said;
    else if (said.some((row) => row.added || row.verdict !== "reject")) scan.lesions.push(lesionOf(said, earlier));
    else if (!place.unpictured) idle.push(...said);
  }
  return idle;
}

/**
 * The state of a scan's reading. Once the flagged findings are judged, Compare opens what others
 * said of the places that this reader has judged. All else would tell where to look, and so stays
 * hidden until the scan is fully read.
 */
function readingOf(scan) {
  const [held, who] = [heldOn(scan.id), JSON.stringify([state.reader, state.compare, scan.bounds_mm])];
  if (scan.reading?.held === held && scan.reading.who === who) return scan.reading;
  const unvouched = unvouchedRows(rowsOn(scan), scan);
  const rows = rowsOn(scan).filter((row) => !unvouched.includes(row));
  const own = rows.filter(isOwn);
  const scanRow = own.find((row) => !centreOf(row));
  const fullyRead = scanRow?.verdict === FULLY_READ;
  const isJudged = (group) => group.some((row) => isOwn(row) && row.verdict);
  const judged = new Set(placesOn(scan, state.compare ? own : []).filter((place) => isJudged(place.rows)).map((place) => place.finding));
  const allOpen = state.compare && (fullyRead || isConsensus(state.reader));
  const open = allOpen || (judged.size > 0 && scan.findings.every((finding) => !finding.flagged || judged.has(finding)));
  const idle = assignRows(scan, open ? rows : own, (group) => (allOpen || isJudged(group) ? group : group.filter(isOwn)));
  const items = [...scan.findings, ...scan.lesions];
  const fullReadings = open ? rows.filter((row) => row.verdict === FULLY_READ) : [];
  for (const item of items) item.disputed = open && isDisputed(item.said, fullReadings);
  const remarks = allOpen ? rows.filter((row) => !centreOf(row)) : [];
  const examDisputed = ANSWERS.some((column) => differIn(remarks, column));
  return (scan.reading = { held, who, items, scanRow, fullyRead, open, allOpen, fullReadings, remarks, examDisputed, idle, unvouched });
}

/** What the run flags, and what the slider does. */
const unjudgedOf = (scan) => readingOf(scan).items.filter((item) => (item.flagged || isFlagged(item)) && !verdictOf(item));

/** The flagged findings, the best few, the chosen one, and all that someone has spoken of. */
function listedItems(scan = state.scan) {
  return readingOf(scan).items.filter((item, rank) => isFlagged(item) || rank < RUN.bestFew || item.said.length || item === state.item);
}

function tally(scan) {
  const reading = readingOf(scan);
  if (reading.tally?.stop === state.stop) return reading.tally;
  const { items, fullyRead, examDisputed } = reading;
  const flagged = items.filter((item) => isFlagged(item));
  const count = (verdict) => items.filter((item) => verdictOf(item) === verdict).length;
  return (reading.tally = {
    stop: state.stop,
    flagged: flagged.length,
    judged: flagged.filter(verdictOf).length,
    accepted: count("accept"),
    unsure: count("unsure"),
    disputed: items.filter((item) => item.disputed).length + examDisputed,
    commented: rowsOn(scan).filter((row) => isOwn(row) && row.comment).length,
    fullyRead,
  });
}

const NEAR_MM = 1.5;
const SURELY_INSIDE_MM = 5;

function holds(item, point) {
  const shape = shapeOf(item);
  if (shape && valueAt(shape, shape.mask, point)) return true;
  return distance(item.centre, point) <= (shape ? Math.min(radiusOf(item), SURELY_INSIDE_MM) : radiusOf(item)) + NEAR_MM;
}

/** Only what is listed is drawn, and so only that can be meant. */
const itemAt = (point) => smallest(listedItems().filter((item) => holds(item, point)), (item) => distance(item.centre, point));
