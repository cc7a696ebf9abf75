// Read the rows of a verdicts file, as verdicts/parsing.py and verdicts/repeats.py do.

const NUMBER_COLUMNS = [...POSITION, "probability", "format_version", ...CORRECTED_SIZES, ...RUN.measuredNumbers];
const WHOLE_ROWS_FROM = 3;
const wordKey = (name) => name.toLowerCase().replace(/[^a-z0-9]/g, "");
const isTrue = (text) => /^(1|1[.,]0|yes|true)$/i.test(text);
const isWhole = (row) => row.format_version >= WHOLE_ROWS_FROM;
/** A row in which only the user's own columns say something. */
const isNote = (row) => !says(row) && !(isWhole(row) && row.time);

function knownWord(text, words, column) {
  const truth = words.includes("yes") && (isTrue(text) ? "yes" : /^(0|0[.,]0|false)$/i.test(text) && "no");
  const word = truth || words.find((each) => wordKey(each) === wordKey(text.replace(/[.,]0$/, "")));
  if (!word) throw new Error(`"${text}" is no ${column}. Use ${words.join(", ")}.`);
  return word;
}

/** Bring a row into the form that this page writes. Throws if it makes no sense. */
function checkRow(row) {
  if (numberOf(row.format_version) > RUN.verdictsVersion) throw new Error(`the format is ${row.format_version}, and this page reads up to ${RUN.verdictsVersion}.`);
  if (row.verdict) row.verdict = knownWord(row.verdict.replace(/(?<=pt|ct)ed$|^fully /i, ""), [...VERDICTS, FULLY_READ], "verdict");
  if (row.corrected_type) row.corrected_type = knownWord(row.corrected_type, RUN.types, "type");
  if (!row.seriesuid) throw new Error("the scan's id is blank.");
  const placed = POSITION.some((name) => row[name]);
  if (placed && row.verdict === FULLY_READ) throw new Error(`"${FULLY_READ}" speaks of a whole scan, so the position must be blank.`);
  if ((placed || VERDICTS.includes(row.verdict)) && !POSITION.every((name) => row[name])) throw new Error("the position is not three numbers.");
  for (const column of ANSWERS.filter((name) => row[name])) {
    row[column] = knownWord(row[column], RUN.answers[column], column);
    if (!document.querySelector(`#${placed ? "nodule" : "exam"}-answers [data-column=${column}]`)) throw new Error(`${column} needs a row ${placed ? "without" : "with"} a position.`);
  }
  if (sizeFault(row)) throw new Error(sizeFault(row));
  for (const name of NUMBER_COLUMNS.filter((name) => row[name])) {
    if (!Number.isFinite(numberOf(row[name]))) throw new Error(`${name} is "${row[name]}", which is not a number.`);
    row[name] = String(numberOf(row[name]));
  }
  if (row.comment) row.comment = cleanText(row.comment);
  if (isTrue(row.added)) row.added = "1";
  else delete row.added;
}

/** Pairs of a row and its number in the file. A row that names no scan and says nothing is left out. */
function fileRows(text) {
  if (text.includes("\ufffd")) throw new Error("it is not in UTF-8, so names would be garbled. Save it as CSV UTF-8.");
  const lines = parseCsv(text).map((cells, n) => [cells, n + 1]).filter(([cells]) => cells.some(Boolean));
  const ours = new Map(RUN.verdictColumns.map((name) => [wordKey(name), name]));
  const named = (cells) => cells.map((name, n) => ours.get(wordKey(name)) ?? (name || `column_${n + 1}`));
  let names = named(lines[0]?.[0] ?? []);
  const missing = ["seriesuid", ...POSITION, "verdict"].filter((name) => !names.includes(name));
  if (missing.length) throw new Error(`it has no column ${missing.join(", ")}. Choose a file that this page saved.`);
  return lines.flatMap(([cells, number]) => {
    if (cells.some((cell) => /^verdict$/i.test(cell)) && named(cells).includes("seriesuid")) {
      names = named(cells); // files get joined end to end
      return [];
    }
    if (cells.slice(names.length).some(Boolean)) throw new Error(`row ${number} has more cells than the header.`);
    const row = filled(Object.fromEntries(names.map((name, n) => [name, cells[n]])));
    if (isNote(row) && !(row.seriesuid && ownColumns(row).length)) return [];
    try {
      checkRow(row);
    } catch (error) {
      throw new Error(`in row ${number}, ${error.message}`);
    }
    return [[row, number]];
  });
}

const agree = (a, b) => sameCells(a, b, JUDGEMENT);
const joinedComments = (...rows) => [...new Set(rows.flatMap((row) => row.comment?.split(" / ") ?? []))].join(" / ");

/** Of one reader's rows on one place, the latest. Where no time tells, they must agree. */
function lastWords(numbered) {
  const byScan = new Map();
  for (const [row, number] of numbered) {
    if (!byScan.has(row.seriesuid)) byScan.set(row.seriesuid, []);
    const twin = byScan.get(row.seriesuid).find(([earlier]) => sameSubject(earlier, row));
    if (!twin) {
      byScan.get(row.seriesuid).push([row, number]);
      continue;
    }
    const [before, last] = isNote(row) || (isLater(twin[0], row) && !isNote(twin[0])) ? [row, twin[0]] : [twin[0], row];
    const replaces = isNote(before) || isLater(last, before);
    if (!replaces && !agree(before, last)) throw new Error(`row ${number} contradicts row ${twin[1]}. Keep one of the two, or name their readers in a column "reader".`);
    const comment = replaces && isWhole(last) ? last.comment : joinedComments(before, last);
    twin[0] = filled({ ...cellsOf(before, ownColumns(before)), ...last, comment });
  }
  return [...byScan].map(([id, pairs]) => [id, pairs.map(([row]) => row)]);
}
