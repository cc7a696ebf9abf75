// All verdicts that the page knows. A row is the cells of one line of a verdicts file, by column.
// `keeper` stores them: in the browser for report.html, and on disk for the server's page.

const VERDICTS = ["accept", "reject", "unsure"];
const FULLY_READ = "read";
const POSITION = ["coordX", "coordY", "coordZ"];
const CORRECTED_SIZES = ["corrected_long_mm", "corrected_short_mm", "corrected_solid_mm"];
const CORRECTED = [...CORRECTED_SIZES, "corrected_type"];
const ANSWERS = Object.keys(RUN.answers);
const JUDGEMENT = ["verdict", ...CORRECTED, ...ANSWERS];
const SAID = [...JUDGEMENT, "comment"];

// A scan's list of rows is replaced and never altered, so what was made from it can be kept.
const book = { byScan: new Map(), edition: 0 };
const NO_ROWS = [];

const readerKey = (name = "") => name.toLowerCase().trim().replace(/\s+/g, " ");
const readerOf = (row) => readerKey(row.reader);
const isOwn = (row) => readerOf(row) === readerKey(state.reader);
const centreOf = (row) => (row.coordX ? POSITION.map((name) => Number(row[name])) : null);
const positionCells = (centre) => Object.fromEntries(POSITION.map((name, axis) => [name, String(Number(centre[axis].toFixed(3)))]));
const sameScanKey = (a, b) => !a || !b || a === b;
const scanOf = (row) => RUN.scans.find(({ id }) => id === row.seriesuid);
/** A row that says nothing is a withdrawal. It is kept, so that it can reach a colleague. */
const says = (row) => SAID.some((name) => row?.[name]);
const allRows = () => [...book.byScan.values()].flat();
const heldOn = (id) => book.byScan.get(id) ?? NO_ROWS;
/** Never those of another scan that had the same id. */
const rowsOn = (scan) => heldOn(scan.id).filter((row) => says(row) && sameScanKey(row.scan_key, scan.key));
const sameCells = (a, b, names) => names.every((name) => (a?.[name] ?? "") === (b?.[name] ?? ""));
const saySame = (a, b) => sameCells(a, b, [...SAID, "outline"]);
const ownColumns = (row) => Object.keys(row).filter((name) => !RUN.verdictColumns.includes(name));
const cellsOf = (row, names) => Object.fromEntries(names.map((name) => [name, row?.[name] ?? ""]));
const filled = (cells) => Object.fromEntries(Object.entries(cells).filter(([, value]) => value));
const momentOf = (row) => (/^\d{4}-\d\d-\d\d/.test(row?.time) ? Date.parse(row.time.replace(/(:\d\d(\.\d+)?)$/, (end) => (/[+-]\d\d:\d\d$/.test(row.time) ? end : `${end}Z`))) : NaN);
const isLater = (a, b) => momentOf(a) > momentOf(b);

/** Whether two rows are one reader's word on one place. */
function sameSubject(a, b) {
  const [here, there] = [centreOf(a), centreOf(b)];
  if (here && there ? distance(here, there) > RUN.samePlaceMm : here !== there) return false;
  return a.seriesuid === b.seriesuid && readerOf(a) === readerOf(b) && sameScanKey(a.scan_key, b.scan_key);
}

const heldRow = (row) => heldOn(row.seriesuid).find((held) => sameSubject(held, row));

/** Take in what is stored, as pairs of a scan's id and its rows. With `whole`, that is all there is. */
function holdRows(scans, whole) {
  book.byScan = new Map([...(whole ? [] : book.byScan), ...scans]);
  book.edition++;
}

/** Each change has the row that `was` and the one that is `now`. Either may be absent. */
function applyChanges(changes) {
  for (const { was, now } of changes) {
    const id = (was ?? now).seriesuid;
    const others = heldOn(id).filter((row) => ![was, now].some((each) => each && sameSubject(row, each)));
    book.byScan.set(id, now ? [...others, now] : others);
  }
  book.edition++;
  keeper.write(changes);
}

/** The change that puts these cells in the place of a row. It is the later one, whatever the clock says. */
function replaced(was, cells, version = RUN.verdictsVersion) {
  const kept = says(cells) ? cells : cellsOf(cells, ["seriesuid", ...POSITION, "reader", "scan_key", ...ownColumns(cells)]);
  const time = new Date(Math.max(Date.now(), momentOf(was) + 1 || 0)).toISOString();
  return { was, now: filled({ ...kept, format_version: String(version), time }) };
}

const revised = (was, cells) => replaced(was, { ...was, ...cells });
const withdrawn = (was) => revised(was, cellsOf({}, SAID));
