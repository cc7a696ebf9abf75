// Verdicts: kept in the browser, saved as CSV and loaded again.

const VERDICTS = ["accept", "reject", "unsure"];
const VERDICTS_VERSION = 1;
const COLUMNS = ["seriesuid", "coordX", "coordY", "coordZ", "diameter_mm", "probability", "verdict", "format_version"];
const SAME_PLACE_MM = 1;
// A spreadsheet would run such a cell as a formula. The apostrophe is the one that ctsieve's tables use.
const FORMULA = /^'*(?:\s*[=+\-@]|[\t\r])/;

// One entry for each finding, so that two tabs cannot overwrite each other's verdicts.
const keyOf = (scan, finding) => JSON.stringify(["ctsieve", VERDICTS_VERSION, RUN.key, scan.id, finding.centre]);
const everyFinding = () => RUN.scans.flatMap((scan) => scan.findings.map((finding) => [scan, finding]));
const judgedFindings = () => everyFinding().filter(([, finding]) => finding.verdict);
const onlyInMemory = new Set();

function warnOfStorage() {
  say("This browser will not keep verdicts for this page. Save them before you close it.");
}

function recallVerdicts() {
  try {
    for (const [scan, finding] of everyFinding()) {
      if (!onlyInMemory.has(finding)) finding.verdict = localStorage.getItem(keyOf(scan, finding));
    }
  } catch {
    warnOfStorage();
  }
}

function setVerdict(scan, finding, verdict) {
  finding.verdict = verdict;
  try {
    if (verdict) localStorage.setItem(keyOf(scan, finding), verdict);
    else localStorage.removeItem(keyOf(scan, finding));
  } catch {
    onlyInMemory.add(finding);
    warnOfStorage();
  }
}

function csvText(text) {
  const safe = FORMULA.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function saveVerdicts() {
  const rows = judgedFindings().map(([scan, { centre, diameter_mm, probability, verdict }]) => [
    csvText(scan.id), ...centre, diameter_mm ?? "", probability, verdict, VERDICTS_VERSION,
  ]);
  if (!rows.length) return say("There is no verdict to save yet.");
  const text = [COLUMNS, ...rows].map((row) => `${row.join(",")}\r\n`).join("");
  // Without a byte order mark, Excel garbles ids that are not ASCII.
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : "";
  const link = Object.assign(element("a"), { download: "verdicts.csv" });
  link.href = URL.createObjectURL(new Blob([mark, text], { type: "text/csv" }));
  link.click();
  say(`Saved ${counted(rows.length, "verdict")} as verdicts.csv, among this browser's downloads.`);
}

/** Rows of cells by RFC 4180. Spreadsheets in many countries separate cells with semicolons. */
function parseCsv(text) {
  const separator = text.match(/[,;\t]/)?.[0] ?? ",";
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "gy");
  const rows = [[]];
  for (const [, quoted, bare, end] of text.matchAll(cell)) {
    rows.at(-1).push(quoted?.replaceAll('""', '"') ?? bare);
    if (end !== separator) rows.push([]);
  }
  return rows.filter((row) => row.some((value) => value.trim()));
}

function readVerdicts(text) {
  const [header = [], ...rows] = parseCsv(text);
  const names = header.map((name) => name.trim());
  const missing = [...COLUMNS.slice(0, 4), "verdict"].filter((name) => !names.includes(name));
  if (missing.length) throw new Error(`it has no column ${missing.join(", ")}. Choose a file that this page saved.`);
  const records = rows.map((row, n) => {
    const cell = (name) => row[names.indexOf(name)] ?? "";
    const version = cell("format_version").trim();
    const verdict = cell("verdict").trim().toLowerCase();
    const centre = COLUMNS.slice(1, 4).map((name) => Number(cell(name).trim().replace(",", ".") || NaN));
    if (version && Number(version) !== VERDICTS_VERSION) throw new Error(`it has format ${version}, and this page reads ${VERDICTS_VERSION}.`);
    if (verdict && !VERDICTS.includes(verdict)) throw new Error(`row ${n + 2} says "${verdict}". Use ${VERDICTS.join(", ")}.`);
    if (!centre.every(Number.isFinite)) throw new Error(`the position in row ${n + 2} is not three numbers.`);
    const id = cell("seriesuid");
    return { id: id.startsWith("'") && FORMULA.test(id) ? id.slice(1) : id, centre, verdict };
  });
  return records.filter((record) => record.verdict);
}

/** Add a file's verdicts to those on the page. A file with a fault changes nothing. */
async function loadVerdicts(file) {
  let records;
  try {
    records = readVerdicts(await file.text());
  } catch (error) {
    return say(`Could not load ${file.name}: ${error.message}`);
  }
  const scans = new Map(RUN.scans.map((scan) => [scan.id, scan]));
  const matches = records.flatMap(({ id, centre, verdict }) => {
    const distance = (finding) => Math.hypot(...finding.centre.map((mm, axis) => mm - centre[axis]));
    const [finding] = [...(scans.get(id)?.findings ?? [])].sort((a, b) => distance(a) - distance(b));
    return finding && distance(finding) <= SAME_PLACE_MM ? [{ scan: scans.get(id), finding, verdict }] : [];
  });
  const differs = ({ finding, verdict }) => finding.verdict && finding.verdict !== verdict;
  const conflicts = matches.filter(differs).length;
  const replace = !conflicts || confirm(`${file.name} disagrees with ${counted(conflicts, "verdict")} on this page. Use the file's?`);
  const taken = matches.filter((match) => replace || !differs(match));
  const strays = records.length - matches.length;
  say(
    `Loaded ${counted(taken.length, "verdict")} from ${file.name}.` +
      (replace ? "" : ` Kept this page's for ${counted(conflicts, "finding")}.`) +
      (strays ? ` Left out ${counted(strays, "row")} that no finding of this run matches.` : ""),
  );
  for (const { scan, finding, verdict } of taken) setVerdict(scan, finding, verdict);
}
