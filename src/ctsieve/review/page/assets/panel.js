// The words beside the pictures: the scan's title, its findings, and the facts of the chosen one.

// No score reads as a certain 1.00.
const scoreText = (finding) => Math.min(finding.probability, 0.99).toFixed(2);
const nameOf = (item) => (item.lesion ? "the added lesion" : `finding #${state.scan.findings.indexOf(item) + 1}`);
const readerName = (reader) => reader || "Unnamed";

function sizeText({ corrected_long_mm: long, corrected_short_mm: short } = {}) {
  return long && `${short ? `${long} × ${short}` : long} mm`;
}

function scanNotes(scan) {
  const notes = [];
  if (scan.status !== "ok") {
    const headline = scan.status === "failed" ? "Failed: no result to show. " : "Limited: lesions may have been missed. ";
    notes.push(element("p", `warning ${scan.status}`, element("b", "", headline), scan.reasons.join(" ")));
  }
  if (state.fault) notes.push(element("p", "warning failed", state.fault));
  const foreign = (book.byScan.get(scan.id) ?? []).length - rowsOn(scan).length;
  if (foreign) notes.push(element("p", "warning limited", `${counted(foreign, "verdict")} on another scan with this id: kept, and not applied to this one.`));
  return notes;
}

function listNote(scan) {
  const { flagged, accepted, unsure } = tally(scan);
  if (state.compare && !readingOf(scan).open) return "Other readers stay hidden until you have finished this scan.";
  if (flagged || accepted || unsure || scan.status !== "ok") return "";
  return `Nothing is flagged at this operating point. ${scan.findings.length ? "These are the best candidates below the threshold." : "There was no candidate."}`;
}

function cardLines(item) {
  const row = ownRow(item);
  const measured = item.mean_axis_mm ?? item.diameter_mm;
  const size = sizeText(row) ?? (measured && `${item.volume_mm3 ? "" : "~"}${measured.toFixed(0)} mm`);
  const title = item.lesion ? "Added" : `#${state.scan.findings.indexOf(item) + 1} · ${scoreText(item)}`;
  const unjudged = item.lesion ? "another reader's" : isFlagged(item) ? "flagged" : "below threshold";
  return element(
    "span",
    "",
    element("b", isFlagged(item) ? "flagged" : "", title),
    element("small", "", [size, item.lobe ?? item.side, row?.corrected_type ?? item.type].filter(Boolean).join(", ")),
    element("small", row?.verdict, capitalised(row?.verdict ?? unjudged), item.disputed ? element("b", "disputed", " · Disputed") : ""),
  );
}

function drawCards() {
  if (!state.scan) return;
  const hadFocus = byId("findings").contains(document.activeElement);
  const items = listedItems();
  // A card stays the same element, so that a click that began on it survives a redraw.
  const cards = items.map((item) => {
    item.card ??= Object.assign(element("button", "", element("canvas"), element("span")), { onclick: () => openItem(item) });
    item.card.className = isFlagged(item) || item.lesion ? "" : "below";
    item.card.firstChild.hidden = Boolean(item.lesion);
    item.card.setAttribute("aria-current", item === state.item);
    item.card.lastChild.replaceWith(cardLines(item));
    return item.card;
  });
  byId("list-note").textContent = listNote(state.scan);
  showChildren(byId("findings"), cards);
  items.forEach((item, n) => {
    const cube = cropsOf(item)?.cube;
    if (!cube) return;
    const index = nearestIndex(cube, 2, item.centre[2]);
    const view = new View(cards[n].firstChild, PLANES.axial, item.centre, [0.7 * cube.field, 0.7 * cube.field]);
    view.image(cube, cube.cut(PLANES.axial, index, index), viewer.window);
  });
  if (hadFocus) state.item?.card?.focus();
}

function factsOf(item) {
  const { long_axis_mm: long, short_axis_mm: short, diameter_mm: diameter, volume_mm3: volume } = item;
  const spreads = ["views", "experts"].filter((name) => `spread_${name}` in item).map((name) => `${name} ${item[`spread_${name}`].toFixed(2)}`);
  const mm = (value) => value && `${value.toFixed(1)} mm`;
  const hu = (value) => value !== undefined && `${Math.round(value)} HU`;
  const facts = {
    Score: !item.lesion && `${scoreText(item)}, ${isFlagged(item) ? "flagged" : "below threshold"}`,
    Place: capitalised([item.side, item.lobe, item.image_number && `image ${item.image_number}`].filter(Boolean).join(", ")),
    Type: item.type && capitalised(item.type),
    "Axial axes": long && `${long.toFixed(1)} × ${short?.toFixed(1) ?? "?"} mm`,
    "Mean axis": mm(item.mean_axis_mm),
    "Solid part": item.type === "part-solid" && mm(item.solid_mm),
    Caution: item.size_note && element("span", "limited", capitalised(item.size_note)),
    Diameter: diameter ? (volume ? `${mm(diameter)} (equivalent)` : `about ${diameter.toFixed(0)} mm (not outlined)`) : "Not measured",
    Volume: volume && (volume < 1000 ? `${volume.toFixed(0)} mm³` : `${(volume / 1000).toFixed(1)} ml`),
    Mean: hu(item.mean_hu),
    "Without rim": hu(item.core_hu),
    "LPS, mm": item.centre.map((value) => value.toFixed(1)).join(", "),
    Spread: spreads.join(", "),
  };
  return Object.entries(facts)
    .filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
}

function opinionLines(item) {
  const { open, readBy, remarks } = readingOf(state.scan);
  if (!open) return [];
  const line = (reader, className, ...words) => element("p", "", element("b", "", `${readerName(reader)}: `), element("span", className, words.filter(Boolean).join(", ")));
  const solid = (row) => row.corrected_solid_mm && `solid part ${row.corrected_solid_mm} mm`;
  return [
    ...[...(item?.said ?? [])].map(([reader, row]) => line(reader, row.verdict, row.verdict, sizeText(row), row.corrected_type, solid(row), row.comment)),
    ...(item ? silentReaders(item, readBy) : []).map((reader) => line(reader, "reject", "read the whole scan and did not mark this")),
    ...remarks.filter((row) => row.comment).map((row) => line(readerOf(row), "", "on the scan", row.comment)),
  ];
}

/** The field that the reader is typing in keeps its text, unless `all` is set. */
function drawRemarks(all) {
  const { item, scan } = state;
  const fill = (id, value = "") => (all || byId(id) !== document.activeElement) && (byId(id).value = value);
  const offer = (id, offered) => [byId(id), ...byId(id).labels].forEach((part) => (part.hidden = !offered));
  for (const name of [...CORRECTED, "comment"]) fill(name, ownRow(item)?.[name]);
  fill("scan-comment", readingOf(scan).scanRow?.comment);
  offer("corrected_type", REGION === "lung");
  offer("corrected_solid_mm", (ownRow(item)?.corrected_type ?? item?.type) === "part-solid");
  byId("corrections").hidden = !item;
  byId("scan-comment").hidden = scan.status === "failed";
}

function drawPanel() {
  const { scan, item } = state;
  const facts = [scan.patient && scan.date, scan.description, scan.spacing_mm && `${scan.slices} slices, ${scan.spacing_mm[0]} mm apart`];
  Object.assign(byId("scan-id"), { textContent: scan.patient || scan.id, title: scan.id });
  byId("scan-facts").textContent = facts.filter(Boolean).join(" · ");
  byId("scan-status").replaceChildren(...scanNotes(scan));
  drawCards();
  byId("facts").replaceChildren(...(item ? factsOf(item) : []));
  byId("opinions").replaceChildren(...opinionLines(item));
  for (const button of byId("verdicts").children) press(button, button.dataset.verdict === verdictOf(item));
  byId("clear").disabled = !verdictOf(item);
  byId("undo").disabled = !book.steps.length;
  drawRemarks();
  redraw();
}
