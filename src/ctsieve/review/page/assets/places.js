// Which finding each row speaks of, and which rows speak of one lesion.
// verdicts/places.py is the same rule, and gives its reasons.

const knownSizes = (...sizes) => sizes.map(Number).filter((mm) => mm >= 0);

/** Of a row or a finding. It is undefined where a row gives none. */
function extentOf({ diameter_mm: diameter, long_axis_mm: long, added }) {
  const sizes = knownSizes(diameter, long);
  return sizes.length ? Math.max(...sizes) : added ? RUN.unknownDiameterMm : undefined;
}

/** Two marks are one lesion if each lies within the other's radius. */
function reachOf(a, b) {
  const sizes = knownSizes(extentOf(a), extentOf(b));
  return Math.max((sizes.length ? Math.min(...sizes) : RUN.unknownDiameterMm) / 2, RUN.leastReachMm);
}

/** Such a row goes to the finding whose outline holds it. Here a ball has to stand for that. */
const goesByOutline = (row) => !(row.format_version > RUN.lastByOutline) && !ANSWERS.some((name) => row[name]);
const versionOf = (row) => (goesByOutline(row) ? RUN.lastByOutline : RUN.verdictsVersion);
const isInBall = (row, finding, apart) => finding.volume_mm3 && apart <= extentOf(finding) / 2 && !(extentOf(row) < RUN.speckBelow * extentOf(finding));

const inOrder = (a, b) => a.reduce((order, value, n) => order || value - b[n], 0);
const shareReader = (some, others) => some.some((a) => others.some((b) => readerOf(a) === readerOf(b)));

// What each row could be on. A scan may have thousands of both, and only one row changes at a time.
const reached = new WeakMap();

function findingsReached(row, findings) {
  if (reached.get(row)?.findings !== findings) {
    const [centre, furthest] = [centreOf(row), Math.max((extentOf(row) ?? Infinity) / 2, RUN.leastReachMm)];
    const [near, byOutline] = [[], goesByOutline(row)];
    findings.forEach((finding, found) => {
      const apart = distance(finding.centre, centre);
      if ((apart <= furthest && apart <= reachOf(row, finding)) || (byOutline && isInBall(row, finding, apart))) near.push([apart, found]);
    });
    reached.set(row, { findings, near });
  }
  return reached.get(row).near;
}

function onFindings(rows, findings) {
  const pairs = [];
  rows.forEach((row, number) => {
    for (const [apart, found] of findingsReached(row, findings)) {
      const moved = apart > RUN.samePlaceMm;
      pairs.push([Boolean(row.added), moved, moved && !findings[found].flagged, apart, number, found]);
    }
  });
  const [on, taken] = [new Map(), new Set()];
  for (const [, , , , number, found] of pairs.sort(inOrder)) {
    const [row, finding] = [rows[number], findings[found]];
    const others = on.get(finding) ?? [];
    const unseen = row.added && !finding.flagged && !others.length;
    if (taken.has(row) || unseen || shareReader([row], others)) continue;
    on.set(finding, [...others, row]);
    taken.add(row);
  }
  return [on, taken];
}

function grouped(rows) {
  const pairs = [];
  rows.forEach((a, m) =>
    rows.forEach((b, n) => {
      if (m >= n || a.reader === b.reader) return;
      const apart = distance(centreOf(a), centreOf(b));
      if (apart <= reachOf(a, b)) pairs.push([apart > RUN.samePlaceMm, a.verdict !== b.verdict, apart, m, n]);
    }),
  );
  let homes = rows.map((row) => [row]);
  for (const [, , , m, n] of pairs.sort(inOrder)) {
    const [kept, gone] = [homes[m], homes[n]];
    if (shareReader(kept, gone)) continue;
    kept.push(...gone);
    homes = homes.map((home) => (home === gone ? kept : home));
  }
  return [...new Set(homes)];
}

/** Each place has a row of each reader who spoke of it, and its `finding` if it is one. */
function placesOf(rows, findings) {
  const placed = rows.filter(centreOf);
  const [on, taken] = onFindings(placed, findings);
  return [...[...on].map(([finding, group]) => ({ finding, rows: group })), ...grouped(placed.filter((row) => !taken.has(row))).map((group) => ({ rows: group }))];
}

/** Among all of a scan's findings. A place on one that the page has no picture of is `unpictured`. */
function placesOn(scan, rows) {
  return placesOf(rows, scan.candidates ?? []).map((place) => (place.finding && !place.finding.number ? { rows: place.rows, unpictured: true } : place));
}
