// CSV as ctsieve's tables write it, and as spreadsheets save it again.

// A spreadsheet would run such a cell as a formula. The apostrophe is the one that ctsieve's tables use.
const FORMULA = /^'*(?:\s*[=+\-@]|[\t\r])/;

function csvCell(text = "") {
  const safe = FORMULA.test(text) && !Number.isFinite(numberOf(text)) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function csvText(rows) {
  const text = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
  // Without a byte order mark, Excel garbles what is not ASCII.
  return /[^\0-\x7f]/.test(text) ? `\ufeff${text}` : text;
}

/** Rows of cells by RFC 4180. Spreadsheets in many countries separate cells with semicolons. */
function parseCsv(text) {
  const separator = text.match(/[,;\t]/)?.[0] ?? ",";
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "gy");
  const rows = [[]];
  for (const [, quoted, bare, end] of text.matchAll(cell)) {
    const value = quoted?.replaceAll('""', '"') ?? bare;
    rows.at(-1).push((value.startsWith("'") && FORMULA.test(value) ? value.slice(1) : value).trim());
    if (end !== separator) rows.push([]);
  }
  return rows;
}
