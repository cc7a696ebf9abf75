// Save the verdicts as a file, and load one. No row is lost on the way, whatever it speaks of.

const NUMBER_COLUMNS = [...POSITION, "probability", "format_version", ...CORRECTED_SIZES, ...RUN.measuredNumbers];
const columnKey = (name) => name.toLowerCase().replace(/[^a-z0-9]/g, "");
const cleanName = (text) => text.normalize("NFC").replace(/\s+/g, " ").trim();

function saveVerdicts() {
  if (!state.reader && allRows().some((row) => !row.reader)) setReader(prompt("Whose verdicts are these? The name goes into the file.") ?? "");
  const rows = allRows();
  if (!rows.length) return say("There is no verdict to save yet.");
  const columns = [...new Set([...RUN.verdictColumns, ...rows.flatMap(Object.keys)])];
  const order = (row) => [row.seriesuid, readerOf(row), row.time, centreOf(row)].join("\n");
  rows.sort((a, b) => (order(a) < order(b) ? -1 : 1));
  const link = Object.assign(element("a"), { download: "verdicts.csv" });
  link.href = URL.createObjectURL(new Blob([csvText([columns, ...rows.map((row) => columns.map((name) => row[name]))])], { type: "text/csv" }));
  link.click();
  say(`Saved ${counted(rows.length, "verdict")} as verdicts.csv, among this browser's downloads.`);
}

/** What is wrong with a row's corrections, if anything. */
function correctionFault(row) {
  const [long, short, solid] = CORRECTED_SIZES.map((name) => numberOf(row[name]));
  const wrong = CORRECTED_SIZES.find((name) => row[name] && !(numberOf(row[name]) > 0 && numberOf(row[name]) <= RUN.largestSizeMm));
  if (wrong) return `"${row[wrong]}" is no size. Give millimetres above 0 and up to ${RUN.largestSizeMm}.`;
  if (short && !(short <= long)) return "the short axis needs a long axis that is at least as large.";
  if (solid > long) return "the solid part is larger than the lesion.";
  if (row.corrected_type && !RUN.types.includes(row.corrected_type)) return `"${row.corrected_type}" is no type. Use ${RUN.types.join(", ")}.`;
}

/** The row in the form that this page writes. Throws if it makes no sense. */
function checkedRow(row, number) {
  const refuse = (problem) => {
    throw new Error(`in row ${number}, ${problem}`);
  };
  if (numberOf(row.format_version) > RUN.verdictsVersion) refuse(`the format is ${row.format_version}, and this page reads up to ${RUN.verdictsVersion}.`);
  if (row.verdict) row.verdict = row.verdict.toLowerCase().replace(/(?<=pt|ct)ed$|^fully /, "");
  if (row.corrected_type) row.corrected_type = row.corrected_type.toLowerCase().replace(" ", "-");
  if (row.verdict && ![...VERDICTS, FULLY_READ].includes(row.verdict)) refuse(`"${row.verdict}" is no verdict. Use ${VERDICTS.join(", ")}.`);
  if (!row.seriesuid) refuse("the scan's id is blank.");
  const placed = POSITION.some((name) => row[name]);
  if (placed && row.verdict === FULLY_READ) refuse(`"${FULLY_READ}" speaks of a whole scan, so the position must be blank.`);
  if ((placed || VERDICTS.includes(row.verdict)) && !POSITION.every((name) => row[name])) refuse("the position is not three numbers.");
  if (correctionFault(row)) refuse(correctionFault(row));
  for (const name of NUMBER_COLUMNS.filter((name) => row[name])) {
    if (!Number.isFinite(numberOf(row[name]))) refuse(`${name} is "${row[name]}", which is not a number.`);
    row[name] = String(numberOf(row[name]));
  }
  if (/^(1|1[.,]0|yes|true)$/i.test(row.added)) row.added = "1";
  else delete row.added;
  return { ...row, format_version: String(RUN.verdictsVersion) };
}

/** Pairs of a row and its number in the file. */
function fileRows(text) {
  if (text.includes("\ufffd")) throw new Error("it is not in UTF-8, so names would be garbled. Save it as CSV UTF-8.");
  const lines = parseCsv(text).map((cells, n) => [cells, n + 1]).filter(([cells]) => cells.some(Boolean));
  const known = new Map(RUN.verdictColumns.map((name) => [columnKey(name), name]));
  const named = (cells) => cells.map((name) => known.get(columnKey(name)) ?? name);
  let names = named(lines[0]?.[0] ?? []);
  const missing = ["seriesuid", ...POSITION, "verdict"].filter((name) => !names.includes(name));
  if (missing.length) throw new Error(`it has no column ${missing.join(", ")}. Choose a file that this page saved.`);
  return lines.flatMap(([cells, number]) => {
    if (named(cells).includes("seriesuid") && named(cells).includes("verdict")) {
      names = named(cells); // files get joined end to end
      return [];
    }
    if (cells.slice(names.length).some(Boolean)) throw new Error(`row ${number} has more cells than the header.`);
    const row = Object.fromEntries(names.map((name, n) => [name, cells[n]]).filter(([name, value]) => name && value));
    return ["verdict", "comment", ...CORRECTED].some((name) => row[name]) ? [[checkedRow(row, number), number]] : [];
  });
}

const agree = (a, b) => sameCells(a, b, ["verdict", ...CORRECTED]);
const withComments = (row, other) => ({ ...row, ...((row.comment || other.comment) && { comment: [...new Set([other.comment, row.comment].filter(Boolean))].join(" / ") }) });

/** A file may repeat itself, but not contradict itself. */
function withoutRepeats(numbered) {
  const byScan = new Map();
  for (const [row, number] of numbered) {
    if (!byScan.has(row.seriesuid)) byScan.set(row.seriesuid, []);
    const twin = byScan.get(row.seriesuid).find(([earlier]) => sameSubject(earlier, row));
    if (twin && !agree(twin[0], row)) throw new Error(`row ${number} contradicts row ${twin[1]}. Keep one of the two, or name their readers in a column "reader".`);
    if (twin) twin[0] = withComments(row, twin[0]);
    else byScan.get(row.seriesuid).push([row, number]);
  }
  return [...byScan.values()].flat().map(([row]) => row);
}

const onFinding = (scan, row) => scan?.findings.some((finding) => distance(finding.centre, centreOf(row)) <= RUN.samePlaceMm);

/** Version 1 recorded no scan's content. A row on one of its findings vouches for the rest. */
function tieToScans(rows, scans) {
  const unkeyed = rows.filter((row) => !row.scan_key);
  const vouched = new Set(unkeyed.filter((row) => centreOf(row) && onFinding(scans.get(row.seriesuid), row)).map((row) => row.seriesuid));
  for (const row of unkeyed) if (vouched.has(row.seriesuid) && scans.get(row.seriesuid).key) row.scan_key = scans.get(row.seriesuid).key;
}

/** The changes that add rows to the book. It asks before it replaces a reader's verdict. */
function merging(rows, source) {
  const changes = rows.map((row) => ({ was: heldRow(row), now: row }));
  const conflicts = changes.filter(({ was, now }) => was && !agree(was, now));
  const replace = !conflicts.length || confirm(`${source} disagrees with ${counted(conflicts.length, "verdict")} of the same reader on this page. Replace them?`);
  const taken = changes.filter((change) => replace || !conflicts.includes(change));
  return taken.map(({ was, now }) => ({ was, now: was?.comment?.includes(now.comment ?? "") ? { ...now, comment: was.comment } : withComments(now, was ?? {}) }));
}

/** Add a file's verdicts to those on the page. A file with a fault changes nothing. */
async function loadVerdicts(file) {
  const scans = new Map(RUN.scans.map((scan) => [scan.id, scan]));
  let rows;
  try {
    const numbered = fileRows(await file.text());
    withoutRepeats(numbered);
    await keeper.showEveryone();
    const unnamed = numbered.filter(([row]) => !row.reader);
    const owner = cleanName((unnamed.length && prompt(`${file.name} does not name its reader. Whose verdicts are they?`, state.reader)) || state.reader);
    if (owner) for (const [row] of unnamed) row.reader = owner;
    rows = withoutRepeats(numbered);
  } catch (error) {
    return say(`Could not load ${file.name}: ${error.message}`);
  }
  tieToScans(rows, scans);
  const changes = merging(rows, file.name);
  const readers = [...new Set(rows.map(readerOf))];
  if (!state.reader && !allRows().length && readers.length === 1) setReader(readers[0]);
  if (changes.length) commit(changes);
  const belongs = (row, scan) => scan && sameScanKey(row.scan_key, scan.key) && (!centreOf(row) || row.added || onFinding(scan, row));
  const strays = rows.filter((row) => !belongs(row, scans.get(row.seriesuid))).length;
  const others = readers.filter((reader) => reader !== state.reader);
  say(
    `Loaded ${counted(changes.length, "verdict")} from ${file.name}.` +
      (changes.length < rows.length ? ` Kept this page's for ${counted(rows.length - changes.length, "finding")}.` : "") +
      (strays ? ` No finding of this run matches ${counted(strays, "row")}; these are kept, and saved with the rest.` : "") +
      (others.length ? ` To see those of ${others.join(", ")}, choose Compare, or enter that name as the reader.` : ""),
  );
}
