// When readers dispute something. verdicts/agreement.py is the same rule, and gives its reasons.

const isConsensus = (reader) => readerKey(reader) === RUN.consensus;

/** What the consensus says in a column or, if it is silent there, what the readers do. */
function saidIn(rows, column) {
  const valueOf = (row) => row[column] ?? (column === "corrected_short_mm" ? row.corrected_long_mm : undefined);
  const speaking = rows.filter(valueOf);
  const settling = speaking.filter((row) => isConsensus(row.reader));
  return (settling.length ? settling : speaking).map(valueOf);
}

/** The rows of those who read the whole scan, and did not mark a lesion that another accepted. */
function silentOn(rows, fullReadings) {
  const judging = rows.filter((row) => row.verdict);
  if (judging.some((row) => isConsensus(row.reader)) || !judging.some((row) => row.verdict === "accept")) return [];
  return fullReadings.filter((row) => !isConsensus(row.reader) && !shareReader([row], judging));
}

function differIn(rows, column) {
  const values = saidIn(rows, column);
  if (!CORRECTED_SIZES.includes(column)) return new Set(values).size > 1;
  return Math.max(...values) - Math.min(...values) > RUN.sizesAgreeMm + 1e-6;
}

function isDisputed(rows, fullReadings) {
  if (differIn(rows, "verdict") || silentOn(rows, fullReadings).length) return true;
  if (saidIn(rows, "verdict")[0] === "reject") return false;
  const believers = rows.filter((row) => row.verdict !== "reject");
  return believers.length > 1 && [...CORRECTED, ...ANSWERS].some((column) => differIn(believers, column));
}

/** The row that gives a lesion its place and size. */
function leadOf(rows) {
  const rank = (row) => [!row.outline, !Number(row.diameter_mm), !isConsensus(row.reader), -(row.diameter_mm ?? 0), ...centreOf(row)];
  return [...rows].sort((a, b) => inOrder(rank(a), rank(b)))[0];
}
