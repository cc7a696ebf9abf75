// Whether a scan's rows can be of that scan. verdicts/checks.py asks the same, and gives its reasons.

const strayRows = (rows, scan) => placesOn(scan, rows).flatMap((place) => (place.finding || place.unpictured ? [] : place.rows));
const liesBeside = (row, finding) => distance(centreOf(row), finding.centre) > RUN.samePlaceMm;

/** Those that may be near a finding below the threshold by chance. */
const looseRows = (rows, scan) => placesOf(rows, scan.candidates).flatMap(({ finding, rows: group }) => (finding && !finding.flagged ? group.filter((row) => liesBeside(row, finding)) : []));

function seemsRas(row, scan) {
  const [x, y, z] = centreOf(row);
  const [{ finding }] = placesOf([{ ...row, ...positionCells([-x, -y, z]) }], scan.candidates);
  if (!finding || row.outline) return false;
  return (finding.flagged && !row.added && !row.scan_key) || distance(finding.centre, [-x, -y, z]) <= RUN.samePlaceMm;
}

function liesOutside(row, { bounds_mm: bounds }) {
  return bounds && centreOf(row).some((mm, axis) => Math.abs(mm - clamp(mm, bounds[0][axis], bounds[1][axis])) > RUN.beyondScanMm);
}

/** Why `report`, `export` and `train` would refuse these rows, if they would. */
function misplacement(rows, scan) {
  const strays = strayRows(rows, scan);
  const which = (row) => `the verdict at (${placeText(centreOf(row))}) mm on ${scanName(scan)}`;
  const mirrored = [...strays, ...looseRows(rows, scan)].find((row) => seemsRas(row, scan));
  const outside = strays.find((row) => liesOutside(row, scan));
  if (mirrored) return `${which(mirrored)} lies on a finding only if x and y change their signs, so it seems to be in RAS. For LPS, change the signs of coordX and coordY.`;
  if (outside) return `${which(outside)} lies outside that scan. Give LPS millimetres, or remove that row.`;
}

/** Version 1 recorded no scan's content. Unless one of such rows is on a finding, all may be another scan's. */
function unvouchedRows(rows, scan) {
  const unkeyed = rows.filter((row) => !row.scan_key && row.probability && centreOf(row));
  const strays = new Set(unkeyed.length ? strayRows(rows, scan) : []);
  return unkeyed.every((row) => strays.has(row)) ? unkeyed : [];
}
