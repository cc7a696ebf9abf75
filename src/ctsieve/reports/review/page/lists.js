// The page's words: the lists of scans and findings, and the facts of one finding.

const isFlagged = (finding, stop) => (stop.threshold === null ? finding.flagged : finding.probability >= stop.threshold);
const flaggedCount = (scan, stop) => scan.findings.filter((finding) => isFlagged(finding, stop)).length;
// No score reads as a certain 1.00.
const scoreText = (finding) => Math.min(finding.probability, 0.99).toFixed(2);
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The flagged findings, the best few, and any that has a verdict. */
function listedFindings(scan, stop) {
  return scan.findings.filter((finding, rank) => isFlagged(finding, stop) || rank < RUN.bestFew || finding.verdict);
}

function rateText({ rate, threshold, extrapolated }) {
  const fraction = rate < 1 && Number.isInteger(1 / rate) ? `1/${1 / rate}` : Number(rate.toPrecision(3));
  const notes = [threshold === null && "as run", extrapolated && "extrapolated"].filter(Boolean);
  return `Expect ${fraction} false positive${rate > 1 ? "s" : ""} per scan${notes.length ? ` (${notes.join(", ")})` : ""}`;
}

function runSummary(stop) {
  const counts = [
    [RUN.scans.filter((scan) => flaggedCount(scan, stop)).length, "with flags"],
    ...["limited", "failed"].map((status) => [RUN.scans.filter((scan) => scan.status === status).length, status]),
  ];
  return [counted(RUN.scans.length, "scan"), ...counts.filter(([count]) => count).map((pair) => pair.join(" "))].join(", ");
}

function progressText(stop) {
  const flagged = everyFinding().filter(([, finding]) => isFlagged(finding, stop));
  return `${flagged.filter(([, finding]) => finding.verdict).length} of ${flagged.length} flagged reviewed`;
}

/** A scan's lines in the list. One with limits never reads as clear. */
function scanLines(scan, stop) {
  const count = flaggedCount(scan, stop);
  const reviewed = scan.findings.filter((finding) => finding.verdict).length;
  const lines = [element("span", "id", element("bdi", "", scan.id))];
  if (count) {
    const text = `${count} flagged, best ${scoreText(scan.findings[0])}`;
    lines.push(element("small", "flagged", reviewed ? `${text} · ${reviewed} ✓` : text));
  } else if (scan.status === "ok") {
    lines.push(element("small", "", "Nothing flagged"));
  }
  if (scan.status !== "ok") {
    lines.push(element("small", `reason ${scan.status}`, [capitalised(scan.status), ...scan.reasons.slice(0, 1)].join(": ")));
  }
  return lines;
}

function scanStatus(scan, stop) {
  if (scan.status !== "ok") {
    const headline = scan.status === "failed" ? "Failed: no result to show. " : "Limited: lesions may have been missed. ";
    return [element("p", `warning ${scan.status}`, element("b", "", headline), scan.reasons.join(" "))];
  }
  if (flaggedCount(scan, stop)) return [];
  const rest = scan.findings.length ? "These are the best candidates below the threshold." : "There was no candidate.";
  return [element("p", "", `Nothing is flagged at this operating point. ${rest}`)];
}

function scanFacts(scan) {
  if (!scan.spacing_mm) return "";
  return [scan.description, `${scan.slices} slices, ${scan.spacing_mm[0]} mm apart`].filter(Boolean).join(" · ");
}

function findingLines(scan, finding, stop) {
  const flagged = isFlagged(finding, stop);
  const size = finding.diameter_mm && `${finding.volume_mm3 ? "" : "~"}${finding.diameter_mm.toFixed(0)} mm`;
  return element(
    "span",
    "",
    element("b", flagged ? "flagged" : "", `#${scan.findings.indexOf(finding) + 1} · ${scoreText(finding)}`),
    element("small", "", [size, finding.side, finding.type].filter(Boolean).join(", ")),
    element("small", finding.verdict, capitalised(finding.verdict ?? (flagged ? "flagged" : "below threshold"))),
  );
}

function findingFacts(finding, stop) {
  const { long_axis_mm: long, short_axis_mm: short, diameter_mm: diameter, volume_mm3: volume } = finding;
  const spreads = ["views", "experts"]
    .filter((name) => `spread_${name}` in finding)
    .map((name) => `${name} ${finding[`spread_${name}`].toFixed(2)}`);
  const facts = {
    Score: `${scoreText(finding)}, ${isFlagged(finding, stop) ? "flagged" : "below threshold"}`,
    Side: finding.side && capitalised(finding.side),
    Type: finding.type && capitalised(finding.type),
    "Axial axes": long && `${long.toFixed(1)} × ${short.toFixed(1)} mm`,
    Diameter: diameter && (volume ? `${diameter.toFixed(1)} mm (equivalent)` : `about ${diameter.toFixed(0)} mm (not outlined)`),
    Volume: volume && (volume < 1000 ? `${volume.toFixed(0)} mm³` : `${(volume / 1000).toFixed(1)} ml`),
    Mean: "mean_hu" in finding && `${Math.round(finding.mean_hu)} HU`,
    "Without rim": "core_hu" in finding && `${Math.round(finding.core_hu)} HU`,
    "LPS, mm": finding.centre.map((mm) => mm.toFixed(1)).join(", "),
    Spread: spreads.join(", "),
  };
  return Object.entries(facts)
    .filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
}
