// The list of scans, with its order, its filters and the reader's progress.

const FILTERS = {
  "All scans": () => true,
  "To judge": (_, { flagged, judged }) => judged < flagged,
  "Not fully read": (scan, { fullyRead }) => !fullyRead && scan.status !== "failed",
  "Fully read": (_, { fullyRead }) => fullyRead,
  "With flags": (_, { flagged }) => flagged,
  Accepted: (_, { accepted }) => accepted,
  Commented: (_, { commented }) => commented,
  Unsure: (_, { unsure }) => unsure,
  Disputed: (_, { disputed }) => disputed,
  "Limited or failed": (scan) => scan.status !== "ok",
};
const COLLATOR = new Intl.Collator(undefined, { numeric: true });
/** Blanks come last. */
const byText = (a = "", b = "") => !a - !b || COLLATOR.compare(a, b);
const ORDERS = {
  "By score": () => 0,
  ...(RUN.served && {
    "By patient": (a, b) => byText(a.patient || a.id, b.patient || b.id) || byText(a.date, b.date),
    "Newest first": (a, b) => !a.date - !b.date || byText(b.date, a.date),
    "By series": (a, b) => byText(a.description, b.description),
  }),
  "By id": (a, b) => byText(a.id, b.id),
};

function rateText({ rate, threshold, extrapolated }) {
  const fraction = rate < 1 && Number.isInteger(1 / rate) ? `1/${1 / rate}` : Number(rate.toPrecision(3));
  const notes = [threshold === null && "as run", extrapolated && "extrapolated"].filter(Boolean);
  return `Expect ${fraction} false positive${rate > 1 ? "s" : ""} per scan${notes.length ? ` (${notes.join(", ")})` : ""}`;
}

/** A scan's lines, each with its class. One with limits, or with a lesion, never reads as clear. */
function scanLines(scan, { flagged, judged, accepted, unsure, disputed, commented, fullyRead }) {
  const kept = [accepted && `${accepted} accepted`, unsure && `${unsure} unsure`].filter(Boolean).join(", ");
  const done = judged === flagged;
  return [
    ["", [scan.date, scan.description].filter(Boolean).join(" · ")],
    ["flagged", flagged && `${flagged} flagged, best ${scoreText(scan.findings[0])}`],
    ["", !flagged && !kept && !disputed && scan.status === "ok" && "Nothing flagged"],
    [done ? "done" : "", judged && (done ? "✓ All flagged judged" : `${judged} of ${flagged} judged`)],
    ["accept", kept],
    ["done", fullyRead && "✓ Fully read"],
    ["", commented && `✎ ${counted(commented, "comment")}`],
    ["disputed", disputed && `${disputed} disputed`],
    [scan.status, scan.status !== "ok" && [capitalised(scan.status), ...scan.reasons.slice(0, 1)].join(": ")],
  ].filter(([, text]) => text);
}

function drawEntry(scan, counts) {
  const [name, lines] = [scan.patient || scan.id, scanLines(scan, counts)];
  scan.button ??= Object.assign(element("button"), { onclick: () => chooseScan(scan), title: [scan.id, ...scan.reasons].join("\n") });
  scan.button.setAttribute("aria-current", scan === state.scan);
  if (scan.drawn === (scan.drawn = JSON.stringify([name, lines]))) return;
  scan.button.replaceChildren(element("span", scan.patient ? "id patient" : "id", element("bdi", "", name)), ...lines.map(([kind, text]) => element("small", kind, text)));
}

const orderedScans = () => [...RUN.scans].sort(ORDERS[byId("sort").value]);

function drawWorklist() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const sums = { flagged: 0, judged: 0, fullyRead: 0, disputed: 0, withFlags: 0, limited: 0, failed: 0 };
  for (const scan of RUN.scans) {
    const counts = tally(scan);
    const text = [scan.id, scan.patient, scan.date, scan.description, scan.status].join(" ").toLowerCase();
    drawEntry(scan, counts);
    scan.button.hidden = !words.every((word) => text.includes(word)) || !FILTERS[byId("show").value](scan, counts);
    const own = { ...counts, withFlags: counts.flagged > 0, [scan.status]: 1 };
    for (const name in sums) sums[name] += own[name] ?? 0;
  }
  showChildren(byId("scans"), orderedScans().map((scan) => scan.button));
  const said = (pairs) => pairs.filter(([count]) => count).map((pair) => pair.join(" "));
  const kinds = said([[sums.withFlags, "with flags"], [sums.limited, "limited"], [sums.failed, "failed"]]);
  byId("run-summary").textContent = [counted(RUN.scans.length, "scan"), ...kinds].join(", ");
  const more = said([[sums.fullyRead, "fully read"], [sums.disputed, "disputed"]]);
  byId("progress").textContent = [`${sums.judged} of ${sums.flagged} flagged reviewed`, ...more].join(", ");
  Object.assign(byId("progress-bar"), { max: sums.flagged || 1, value: sums.judged });
}

/** The scan so many places from the open one, among those that the filters let through. */
function scanBeside(by) {
  const scans = orderedScans().filter((scan) => !scan.button.hidden || scan === state.scan);
  return scans[scans.indexOf(state.scan) + by];
}

const isNarrow = () => matchMedia("(max-width: 1200px)").matches;

function showWorklist(shown) {
  document.querySelector("nav").hidden = !shown;
  press(byId("worklist"), shown);
}

function chooseScan(scan) {
  if (isNarrow()) showWorklist(false); // there it lies over the pictures
  openScan(scan);
}
