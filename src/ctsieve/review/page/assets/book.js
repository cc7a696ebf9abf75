// All verdicts that the page knows. A row is the cells of one line of a verdicts file, by column.
// `keeper` stores them: in the browser for report.html, and on disk for the server's page.

const VERDICTS = ["accept", "reject", "unsure"];
const FULLY_READ = "read";
const POSITION = ["coordX", "coordY", "coordZ"];
const CORRECTED_SIZES = ["corrected_long_mm", "corrected_short_mm", "corrected_solid_mm"];
const CORRECTED = [...CORRECTED_SIZES, "corrected_type"];

const book = { byScan: new Map(), edition: 0, steps: [] };

const readerOf = (row) => row.reader ?? "";
const centreOf = (row) => (row.coordX ? POSITION.map((name) => Number(row[name])) : null);
const positionCells = (centre) => Object.fromEntries(POSITION.map((name, axis) => [name, String(Number(centre[axis].toFixed(3)))]));
const sameScanKey = (a, b) => !a || !b || a === b;
const allRows = () => [...book.byScan.values()].flat();
/** Never those of another scan that had the same id. */
const rowsOn = (scan) => (book.byScan.get(scan.id) ?? []).filter((row) => sameScanKey(row.scan_key, scan.key));
const sameCells = (a, b, names) => names.every((name) => (a?.[name] ?? "") === (b?.[name] ?? ""));

/** Whether two rows are one reader's word on one place. */
function sameSubject(a, b) {
  if (a.seriesuid !== b.seriesuid || readerOf(a) !== readerOf(b) || !sameScanKey(a.scan_key, b.scan_key)) return false;
  const [here, there] = [centreOf(a), centreOf(b)];
  return here && there ? distance(here, there) <= RUN.samePlaceMm : here === there;
}

const heldRow = (row) => book.byScan.get(row.seriesuid)?.find((held) => sameSubject(held, row));

function holdRows(rows) {
  book.byScan = new Map();
  for (const row of rows) book.byScan.set(row.seriesuid, [...(book.byScan.get(row.seriesuid) ?? []), row]);
  book.edition++;
}

/** Each change has the row that `was` and the one that is `now`. Either may be absent. */
function applyChanges(changes) {
  for (const { was, now } of changes) {
    const id = (was ?? now).seriesuid;
    const others = (book.byScan.get(id) ?? []).filter((row) => !(was && sameSubject(row, was)));
    book.byScan.set(id, now ? [...others, now] : others);
  }
  book.edition++;
  keeper.write(changes);
}

/** One step that can be undone. A step that `follows` the last one is undone with it. */
function commit(changes, follows) {
  const step = { changes, joined: Boolean(follows) && follows === book.steps.at(-1) };
  book.steps.push(step);
  applyChanges(changes);
  return step;
}

/** Gives the changes that were made, which are none if another tab has touched their rows since. */
function undoStep() {
  const { changes, joined } = book.steps.pop();
  const stands = ({ was, now }) => sameCells(heldRow(now ?? was), now, ["seriesuid", "verdict", "time"]);
  if (!changes.every(stands)) return [];
  const reversed = changes.map(({ was, now }) => ({ was: now, now: was })).reverse();
  applyChanges(reversed);
  return joined ? undoStep() : reversed;
}

/** The change that gives a row some cells. A row that is left with nothing to say goes. */
function revised(was, cells) {
  const stamp = { format_version: String(RUN.verdictsVersion), time: new Date().toISOString() };
  const now = Object.fromEntries(Object.entries({ ...was, ...cells, ...stamp }).filter(([, value]) => value));
  return { was, now: ["verdict", "comment", ...CORRECTED].some((name) => now[name]) ? now : undefined };
}
