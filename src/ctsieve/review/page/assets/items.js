// What a scan lists: its findings, and the lesions that readers added, each with what they said.
// datasets/verdicts/agreement.py has the same rules for `train`, `evaluate`, `report` and `export`.

const isFlagged = (item, stop = state.stop) => !item.lesion && (stop.threshold === null ? item.flagged : item.probability >= stop.threshold);
const isConsensus = (reader) => reader.toLowerCase() === RUN.consensus;
const ownRow = (item) => item?.said.get(state.reader);
const verdictOf = (item) => ownRow(item)?.verdict;
const radiusOf = (item) => (item.long_axis_mm ?? item.diameter_mm ?? 10) / 2;

function lesionOf(scan, row) {
  const name = String(centreOf(row));
  scan.lesions ??= new Map(); // so that a lesion stays the chosen one while its row changes
  if (!scan.lesions.has(name) || scan.lesions.get(name).row.outline !== row.outline) scan.lesions.set(name, { lesion: true, centre: centreOf(row) });
  const lesion = Object.assign(scan.lesions.get(name), { row, said: new Map() });
  for (const column of RUN.measuredNumbers) lesion[column] = row[column] ? Number(row[column]) : undefined;
  for (const column of RUN.measuredWords) lesion[column] = row[column];
  return lesion;
}

/** Give each row to the item that it speaks of. One that has none becomes a lesion of its own. */
function assignRows(scan, items, rows) {
  const nearest = (row) => Math.min(...scan.findings.map((finding) => distance(finding.centre, centreOf(row))), 1e6);
  const ordered = rows.filter(centreOf).map((row) => [row.added ? 2e6 : nearest(row), row]).sort((a, b) => a[0] - b[0]);
  for (const [, row] of ordered) {
    const apart = (item) => distance(item.centre, centreOf(row));
    const vouched = row.scan_key || !row.probability; // a row of version 1 may be another scan's
    const reach = (item) => {
      if (!vouched) return RUN.samePlaceMm;
      if (item.said.size && (row.added || item.lesion)) return Math.max(radiusOf(item), Number(row.diameter_mm ?? 10) / 2);
      return row.added && !item.flagged ? -1 : Math.max(radiusOf(item), RUN.samePlaceMm);
    };
    let home = smallest(items.filter((item) => !item.said.has(readerOf(row)) && apart(item) <= reach(item)), apart);
    if (!home && vouched && (row.added || row.verdict !== "reject")) items.push((home = lesionOf(scan, row)));
    home?.said.set(readerOf(row), row);
  }
}

/** The state of a scan's reading. Other readers stay hidden until this one has finished the scan. */
function readingOf(scan) {
  const edition = JSON.stringify([book.edition, state.reader, state.compare]);
  if (scan.reading?.edition === edition) return scan.reading;
  const items = scan.findings.map((finding) => Object.assign(finding, { said: new Map() }));
  const own = rowsOn(scan).filter((row) => readerOf(row) === state.reader);
  assignRows(scan, items, own);
  const scanRow = own.find((row) => !centreOf(row));
  const fullyRead = scanRow?.verdict === FULLY_READ;
  const unjudged = scan.findings.filter((finding) => finding.flagged && !verdictOf(finding));
  const finished = fullyRead || (!unjudged.length && items.some(verdictOf));
  const open = state.compare && (finished || isConsensus(state.reader));
  const others = open ? rowsOn(scan).filter((row) => !own.includes(row)) : [];
  assignRows(scan, items, others);
  const readBy = [...own, ...others].filter((row) => row.verdict === FULLY_READ).map(readerOf);
  for (const item of items) item.disputed = open && isDisputed(item, readBy);
  const remarks = others.filter((row) => !centreOf(row));
  return (scan.reading = { edition, items, scanRow, fullyRead, unjudged, open, readBy, remarks });
}

/** Those who read the whole scan and did not mark a lesion that another accepted. */
function silentReaders(item, readBy) {
  if (![...item.said.values()].some((row) => row.verdict === "accept")) return [];
  return readBy.filter((reader) => !item.said.get(reader)?.verdict && !isConsensus(reader));
}

function isDisputed(item, readBy) {
  const rows = [...item.said.values()];
  if (rows.some((row) => row.verdict && isConsensus(readerOf(row)))) return false;
  const distinct = (values) => [...new Set(values.filter(Boolean))];
  const kept = rows.filter((row) => row.verdict !== "reject").map((row) => ({ corrected_short_mm: row.corrected_long_mm, ...row }));
  const sizesDiffer = (name) => {
    const sizes = distinct(kept.map((row) => Number(row[name])));
    return Math.max(...sizes) - Math.min(...sizes) > RUN.sizesAgreeMm;
  };
  return (
    distinct(rows.map((row) => row.verdict)).length > 1 ||
    silentReaders(item, readBy).length > 0 ||
    distinct(kept.map((row) => row.corrected_type)).length > 1 ||
    CORRECTED_SIZES.some(sizesDiffer)
  );
}

/** The flagged findings, the best few, the chosen one, and all that someone has spoken of. */
function listedItems(scan = state.scan) {
  return readingOf(scan).items.filter((item, rank) => isFlagged(item) || rank < RUN.bestFew || item.said.size || item === state.item);
}

function tally(scan) {
  const { items, fullyRead } = readingOf(scan);
  const flagged = items.filter((item) => isFlagged(item));
  const count = (verdict) => items.filter((item) => verdictOf(item) === verdict).length;
  return {
    flagged: flagged.length,
    judged: flagged.filter(verdictOf).length,
    accepted: count("accept"),
    unsure: count("unsure"),
    disputed: items.filter((item) => item.disputed).length,
    fullyRead,
  };
}

const NEAR_MM = 1.5;
const SURELY_INSIDE_MM = 5;

function holds(item, point) {
  const shape = shapeOf(item);
  if (shape && valueAt(shape, shape.mask, point)) return true;
  return distance(item.centre, point) <= (shape ? Math.min(radiusOf(item), SURELY_INSIDE_MM) : radiusOf(item)) + NEAR_MM;
}

const itemAt = (point) => smallest(readingOf(state.scan).items.filter((item) => holds(item, point)), (item) => distance(item.centre, point));
