// Save the verdicts as a file, and load one. No row is lost on the way, whatever it speaks of.

/** A file holds one reader's rows, so that passing it on unblinds nobody. The consensus needs all. */
function saveVerdicts() {
  if (!state.reader && allRows().some(isOwn)) {
    const name = prompt("Whose verdicts are these? The name goes into the file.");
    if (name === null) return say("Nothing was saved.");
    setReader(name);
  }
  const rows = allRows().filter((row) => isOwn(row) || isConsensus(state.reader));
  if (!rows.length) return say("You have no verdict to save yet.");
  const columns = [...new Set([...RUN.verdictColumns, ...rows.flatMap(Object.keys)])];
  const order = (row) => [row.seriesuid, readerOf(row), row.time, centreOf(row)].join("\n");
  rows.sort((a, b) => (order(a) < order(b) ? -1 : 1));
  const link = Object.assign(element("a"), { download: "verdicts.csv" });
  link.href = URL.createObjectURL(new Blob([csvText([columns, ...rows.map((row) => columns.map((name) => row[name]))])], { type: "text/csv" }));
  link.click();
  const whose = isConsensus(state.reader) ? "all readers" : readerName(state.reader);
  say(`Saved ${counted(rows.filter(says).length, "verdict")} of ${whose} as verdicts.csv, among this browser's downloads.`);
}

/** Version 1 recorded no scan's content. A row at the very place of a finding vouches for the rest. */
function tieToScan(rows, scan) {
  const unkeyed = rows.filter((row) => !row.scan_key);
  const vouches = (row) => centreOf(row) && scan.findings.some(({ centre }) => distance(centre, centreOf(row)) <= RUN.samePlaceMm);
  if (scan.key && unkeyed.some(vouches)) for (const row of unkeyed) row.scan_key = scan.key;
}

/**
 * The changes that add rows to the book, and the rows for which the book's are `kept`. A colleague's
 * later word counts. Before anything else is replaced, the page asks.
 */
function merging(rows, source) {
  const [changes, conflicts, kept] = [[], [], []];
  const taking = (was, row, comment) => {
    const version = !was || agree(was, row) ? versionOf(row) : RUN.verdictsVersion; // only that can overrule a typed row
    const now = filled({ ...cellsOf(was, ownColumns(was ?? {})), ...row, comment, format_version: String(version) });
    return !was || isLater(now, was) ? { was, now } : replaced(was, now, version);
  };
  for (const row of rows) {
    const was = heldRow(row);
    const isNews = was && !isOwn(row) && isLater(row, was);
    if (isNote(row)) changes.push(revised(was, was ? cellsOf(row, ownColumns(row)) : row));
    else if (!was || (isNews && isWhole(row))) changes.push(taking(was, row, row.comment));
    else if (isLater(was, row) && (!isOwn(row) || agree(was, row))) kept.push(...(agree(was, row) ? [] : [row]));
    else (isNews || agree(was, row) ? changes : conflicts).push({ ...taking(was, row, joinedComments(was, row)), row });
  }
  const replace = !conflicts.length || confirm(`${source} disagrees with ${counted(conflicts.length, "verdict")} of the same reader on this page. Replace them?`);
  const taken = [...changes, ...(replace ? conflicts : [])].map(({ was, now }) => ({ was, now }));
  const isNew = ({ was, now }) => !was || !sameCells(was, now, Object.keys({ ...was, ...now }).filter((name) => name !== "time"));
  return { changes: taken.filter(isNew), kept: [...kept, ...(replace ? [] : conflicts.map(({ row }) => row))] };
}

/** Formats 1 and 2, and a file from which rows were deleted, show a withdrawal only by its absence. */
function absentFrom(byScan, source) {
  const rows = [...byScan.values()].flat();
  const [readers, latest] = [new Set(rows.map(readerOf)), rows.reduce((most, row) => Math.max(most, momentOf(row) || 0), 0) || Infinity];
  const isAbsent = (held) => !byScan.get(held.seriesuid)?.some((row) => sameSubject(row, held));
  const absent = allRows().filter((held) => says(held) && !isOwn(held) && readers.has(readerOf(held)) && isAbsent(held) && (readers.size === 1 || !(momentOf(held) > latest)));
  if (!absent.length) return [];
  const question = `${source} lacks ${counted(absent.length, "verdict")} of ${otherReaders(absent).join(", ")} that you have, such as that on ${subjectName(absent[0])}. Take them as withdrawn?`;
  return confirm(question) ? absent.map(withdrawn) : [];
}

/** The file's rows by scan, each with its reader, or nothing if the reader cancels. Throws if it has a fault. */
async function checkedFile(file) {
  const numbered = fileRows(await file.text());
  lastWords(numbered);
  await keeper.showEveryone();
  const unnamed = numbered.map(([row]) => row).filter((row) => !row.reader);
  if (unnamed.length) {
    const typed = prompt(`${file.name} does not name its reader. Whose verdicts are they?`, state.reader);
    if (typed === null || (state.reader && !cleanText(typed))) return null;
    if (cleanText(typed)) for (const row of unnamed) row.reader = cleanText(typed);
  }
  const byScan = new Map(lastWords(numbered));
  for (const scan of RUN.scans.filter(({ id }) => byScan.has(id))) {
    const fault = misplacement(byScan.get(scan.id).filter((row) => says(row) && sameScanKey(row.scan_key, scan.key)), scan);
    if (fault) throw new Error(fault);
    tieToScan(byScan.get(scan.id), scan);
  }
  return byScan;
}

function strayCount(byScan) {
  let count = 0;
  for (const rows of [...byScan.values()].map((all) => all.filter(says)).filter(({ length }) => length)) {
    const scan = scanOf(rows[0]);
    const ours = rows.filter((row) => scan && sameScanKey(row.scan_key, scan.key));
    count += rows.length - ours.length + (scan ? strayRows(ours, scan).filter((row) => !row.added).length : 0);
  }
  return count;
}

/** Add a file's verdicts to those on the page. A file with a fault changes nothing. */
async function loadVerdicts(file) {
  let byScan;
  try {
    byScan = await checkedFile(file);
  } catch (error) {
    return warn(`Could not load ${file.name}: ${error.message}`, "load");
  }
  if (!byScan) return say(`${file.name} was not loaded, since it has no reader.`, "load");
  const rows = [...byScan.values()].flat();
  if (!state.reader && !allRows().some(says) && new Set(rows.map(readerOf)).size === 1) setReader(rows[0].reader ?? "");
  const { changes, kept } = merging(rows, file.name);
  changes.push(...absentFrom(byScan, file.name));
  if (changes.length) commit(changes).file = file.name;
  const [strays, others, gone] = [strayCount(byScan), otherReaders(rows), changes.filter(({ was, now }) => says(was) && !says(now)).length];
  const parts = [
    `Loaded ${counted(rows.filter((row) => says(row) && !kept.includes(row)).length, "verdict")} from ${file.name}.`,
    gone && `It withdrew ${gone}.`,
    kept.length && `Kept this page's for ${counted(kept.length, "finding")}.`,
    strays && `No finding of this run matches ${counted(strays, "row")}; these are kept, and saved with their reader's.`,
    others.length && `To see those of ${others.join(", ")}, choose Compare, or enter that name as the reader.`,
  ];
  (strays ? warn : say)(parts.filter(Boolean).join(" "), "load");
}
