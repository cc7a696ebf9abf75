// What only a reader of the whole scan can do: add a lesion, and say that nothing else is there.

/** The lesion is saved at once, where it was clicked. Its outline and sizes follow. */
async function addLesion(point, acrossMm) {
  const { scan, whole } = state;
  if (!whole) return say("A lesion can be added once the whole scan is shown.");
  if (!covers(whole, point)) return say("That point lies outside the scan.");
  changeView({ tool: "scroll" });
  const known = itemAt(point);
  if (known && (verdictOf(known) !== "reject" || distance(known.centre, point) <= 2 * RUN.samePlaceMm)) {
    openItem(known);
    record(known, { verdict: "accept" });
    return say(`That is ${nameOf(known)}, and it is accepted.`);
  }
  const cells = { ...subjectCells(scan), ...positionCells(point), verdict: "accept", added: "1", diameter_mm: acrossMm?.toFixed(2) };
  const { now: clicked } = revised(undefined, cells);
  if (heldRow(clicked)) return say("You have a verdict on that place already.");
  const step = commit([{ now: clicked }]);
  const choose = (row) => openItem(readingOf(scan).items.find((item) => ownRow(item) === row) ?? state.item);
  choose(clicked);
  drawRun();
  say("Measuring…");
  let found;
  try {
    found = await askJson(`${pathOf(scan)}/measure`, { body: { point, diameter: acrossMm } });
  } catch (error) {
    if (error.status === 422 && book.steps.at(-1) === step) undo();
    return say(error.status === 422 ? error.message : `The lesion was added, but not measured. ${error.message}`);
  }
  const was = heldRow(clicked);
  if (!was) return say("");
  const moved = found.centre && { ...was, ...positionCells(found.centre) };
  const free = moved && [undefined, was].includes(heldRow(moved));
  const { now } = revised(was, { ...found.cells, ...(free && positionCells(found.centre)) });
  const chosen = state.scan === scan && ownRow(state.item) === was;
  commit(sameSubject(was, now) ? [{ was, now }] : [{ was }, { now }], step);
  // The lesion takes its own place as the chosen one, and a comment that is being typed stays.
  if (chosen) state.item = readingOf(scan).items.find((item) => ownRow(item) === now) ?? null;
  drawRun();
  say([!found.centre && "The lesion was added without an outline. Give its size, or take it with the ruler.", found.notice].filter(Boolean).join(" "));
}

function setFullyRead(read) {
  const { unjudged } = readingOf(state.scan);
  if (read && !state.whole) return say("A scan can be marked as fully read once all of it is shown.");
  if (read && unjudged.length) {
    openItem(unjudged[0]);
    return say(`Not marked as fully read: first judge ${counted(unjudged.length, "flagged finding")}, starting with this one.`);
  }
  say("");
  record(null, { verdict: read ? FULLY_READ : "" });
}
