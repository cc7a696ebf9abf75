// Scans, findings and verdicts in the words that a reader knows them by.

// No score reads as a certain 1.00.
const scoreText = (finding) => Math.min(finding.probability, 0.99).toFixed(2);
const readerName = (reader) => reader || "Unnamed";
const volumeText = (mm3) => (mm3 < 1000 ? `${mm3.toFixed(0)} mm³` : `${(mm3 / 1000).toFixed(1)} ml`);
const placeText = (centre) => centre.map((mm) => mm.toFixed(1)).join(", ");

/** The patient or, where there is none, the id. Of a UID only the end tells scans apart. */
function scanName({ patient, date, id }) {
  if (patient) return date ? `${patient} (${date})` : patient;
  return /^[\d.]{20,}$/.test(id) ? `Scan …${id.slice(-8)}` : id;
}

const itemName = (item) => (item.lesion ? "the added lesion" : `finding #${item.number}`);
const nameOf = (scan, item) => (item ? `${itemName(item)} of ${scanName(scan)}` : scanName(scan));

function subjectName(row) {
  const scan = scanOf(row) ?? { id: row.seriesuid };
  return nameOf(scan, centreOf(row) && (placesOn(scan, [row])[0].finding ?? { lesion: true }));
}

function sizeText({ corrected_long_mm: long, corrected_short_mm: short } = {}) {
  return long && `${short ? `${long} × ${short}` : long} mm`;
}

/** An answer as its menu words it. */
function answerText(column, word) {
  const menu = document.querySelector(`select[data-column=${column}]`);
  return `${menu.dataset.name}: ${[...menu.options].find(({ value }) => value === word).text}`;
}

const answerTexts = (row = {}) => ANSWERS.filter((column) => row[column]).map((column) => answerText(column, row[column]));

/** All that a row says. */
function rowText(row = {}) {
  const parts = [
    row.verdict === FULLY_READ ? "fully read" : row.verdict,
    sizeText(row),
    row.corrected_type,
    row.corrected_solid_mm && `solid part ${row.corrected_solid_mm} mm`,
    ...answerTexts(row),
    row.comment && `“${row.comment}”`,
  ];
  return parts.filter(Boolean).join(", ") || "no verdict";
}

/** Tell of changes that were refused, with what they said, so that no typed word is lost. */
function warnRefused(changes, reason) {
  const row = changes[0].now ?? changes[0].was;
  const what = changes.length > 2 ? counted(changes.length, "change") : `${rowText(changes[0].now)}, on ${subjectName(row)}`;
  warn(`Not saved: ${what}. ${reason}`);
}

const CHANGED_ELSEWHERE = "Another tab or program had changed that. The page now shows what is saved.";
