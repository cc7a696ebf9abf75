// The words beside the pictures: the scan's title, and the facts of the chosen finding.

function scanNotes(scan) {
  const notes = [];
  const note = (kind, ...words) => notes.push(element("p", `warning ${kind}`, ...words));
  if (scan.status !== "ok") {
    const headline = scan.status === "failed" ? "Failed: no result to show. " : "Limited: lesions may have been missed. ";
    note(scan.status, element("b", "", headline), scan.reasons.join(" "));
  }
  if (state.fault) note("failed", state.fault);
  const reading = readingOf(scan);
  const foreign = heldOn(scan.id).filter(says).length - rowsOn(scan).length + reading.unvouched.length;
  if (foreign) note("limited", `${counted(foreign, "verdict")} on another scan with this id: kept, and not applied to this one.`);
  reading.misplaced ??= misplacement(rowsOn(scan).filter((row) => reading.allOpen || isOwn(row)), scan) ?? "";
  if (reading.misplaced) note("failed", capitalised(reading.misplaced));
  else if (reading.idle.length) note("limited", `${counted(reading.idle.length, "rejection")} on no finding of this run: kept, and without effect.`);
  const unsure = scan.findings.filter((finding) => ownRow(finding) && goesByOutline(ownRow(finding)) && distance(finding.centre, centreOf(ownRow(finding))) > RUN.leastReachMm);
  if (unsure.length) note("limited", `Your verdict on ${unsure.map(itemName).join(" and ")} was typed, or given in an earlier run, beside its centre. Give it again to be sure that it counts there.`);
  return notes;
}

function listNote(scan) {
  const [{ flagged, accepted, unsure }, { open, allOpen }] = [tally(scan), readingOf(scan)];
  if (state.compare && !open) return "Other readers stay hidden until you have judged the flagged findings.";
  if (state.compare && !allOpen) return `What only other readers marked stays hidden ${RUN.served ? "until the scan is fully read" : "from all but the consensus"}.`;
  if (flagged || accepted || unsure || scan.status !== "ok") return "";
  return `Nothing is flagged at this operating point. ${scan.findings.length ? "These are the best candidates below the threshold." : "There was no candidate."}`;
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
    "Longest, 3D": mm(item.max_axis_mm),
    Cavity: mm(item.cavity_mm),
    "Solid part": item.type === "part-solid" && mm(item.solid_mm),
    Caution: item.size_note && element("span", "limited", capitalised(item.size_note)),
    Diameter: diameter ? (volume ? `${mm(diameter)} (equivalent)` : `about ${diameter.toFixed(0)} mm (not outlined)`) : "Not measured",
    Volume: volume && volumeText(volume),
    Mean: hu(item.mean_hu),
    "Without rim": hu(item.core_hu),
    Mass: item.mass_mg && `${item.mass_mg.toFixed(0)} mg`,
    Spiculation: item.spiculation?.toFixed(2),
    "To pleura": item.pleura_mm !== undefined && `${item.pleura_mm.toFixed(1)} mm`,
    "LPS, mm": placeText(item.centre),
    Spread: spreads.join(", "),
  };
  return Object.entries(facts)
    .filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
}

function opinionLines(item) {
  const { open, fullReadings, remarks, examDisputed } = readingOf(state.scan);
  if (!open) return [];
  const line = (row, className, words) => element("p", "", element("b", "", `${readerName(row.reader)}: `), element("span", className, words));
  const onScan = remarks.map((row) => ({ ...row, verdict: "" })).filter(says);
  return [
    ...[...(item?.said ?? [])].sort((a, b) => isOwn(b) - isOwn(a)).map((row) => line(row, row.verdict, rowText(row))),
    ...silentOn(item?.said ?? [], fullReadings).map((row) => line(row, "reject", "read the whole scan and did not mark this")),
    ...onScan.map((row) => line(row, examDisputed ? "disputed" : "", `on the exam, ${rowText(row)}`)),
  ];
}

function drawPanel() {
  const { scan, item } = state;
  const facts = [scan.patient && scan.date, scan.description, scan.spacing_mm && `${scan.slices} slices, ${scan.spacing_mm[0]} mm apart`];
  Object.assign(byId("scan-id"), { textContent: scan.patient || scan.id, title: scan.id });
  byId("scan-id").parentElement.className = scan.patient ? "patient" : "id";
  byId("scan-facts").title = byId("scan-facts").textContent = facts.filter(Boolean).join(" · ");
  byId("scan-status").replaceChildren(...scanNotes(scan));
  byId("list-note").textContent = listNote(scan);
  drawCards();
  byId("facts").replaceChildren(...(item ? factsOf(item) : []));
  byId("opinions").replaceChildren(...opinionLines(item));
  for (const button of byId("verdicts").children) press(button, button.dataset.verdict === verdictOf(item));
  byId("clear").disabled = !verdictOf(item);
  byId("undo").disabled = !steps.done.length;
  byId("redo").disabled = !steps.undone.length;
  drawFields();
  redraw();
}
