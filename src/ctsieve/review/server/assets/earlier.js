// The patient's earlier exam beside the large picture, at the place that the cursor has in it.

let showEarlier = true;
let beside = null;

async function openEarlier() {
  const scan = showEarlier && state.scan.earlier?.[byId("earlier-exams").selectedIndex];
  byId("earlier").hidden = !scan;
  byId("views").classList.toggle("paired", Boolean(scan));
  const opened = (beside = scan ? { scan, later: state.scan, counterparts: new Map(), note: "Aligning the earlier exam…" } : null);
  redraw();
  if (!scan) return;
  partOf("earlier", "figcaption").textContent = `Earlier: ${scan.date}`;
  try {
    opened.volume = await WholeScan.of(scan, opening.signal);
  } catch (error) {
    opened.note = error.message;
  }
  redraw();
}

function offerEarlier() {
  const exams = state.scan.earlier ?? [];
  byId("earlier-exams").hidden = !exams.length;
  byId("earlier-exams").replaceChildren(...exams.map((scan) => new Option(`Beside ${scan.date}`)), new Option("This exam alone"));
  byId("earlier-exams").selectedIndex = showEarlier ? 0 : exams.length;
  openEarlier();
}

/** One question at a time. Until its answer comes, the last shift serves. */
async function follow(pair) {
  const point = [...state.cursor];
  if (pair.asking || pair.failed || String(point) === String(pair.asked)) return;
  pair.asking = true;
  try {
    const found = await askJson(`${pathOf(pair.later)}/earlier/${pair.scan.number}`, { body: { point } });
    Object.assign(pair, { asked: point, shift: found.point.map((mm, axis) => mm - point[axis]), trusted: found.trusted });
  } catch (error) {
    Object.assign(pair, { failed: true, shift: null, note: error.message });
  }
  pair.asking = false;
  redraw();
}

/** What lay at the chosen item's place. It is null until the server has said. */
function counterpartOf(pair, item) {
  const key = String([item.centre, radiusOf(item)]);
  if (!pair.counterparts.has(key) && !pair.seeking) {
    pair.seeking = true;
    askJson(`${pathOf(pair.later)}/counterpart/${pair.scan.number}`, { body: { point: item.centre, diameter: 2 * radiusOf(item) } })
      .then((found) => ({ ...found, finding: found.finding && { ...found.finding, shape: found.finding.shape && withMask(found.finding.shape) } }))
      .catch((error) => ({ fault: error.message }))
      .then((found) => {
        pair.counterparts.set(key, found);
        pair.seeking = false;
        redraw();
      });
  }
  const found = pair.counterparts.get(key);
  if (!found?.point) return found ?? null;
  // What this reader has added to the earlier exam, or said of its finding, comes first.
  const { items } = readingOf(pair.scan);
  const apart = (each) => distance(each.centre, found.point);
  const added = smallest(items.filter((each) => each.lesion && verdictOf(each) !== "reject" && apart(each) <= found.withinMm + (radiusOf(each) + radiusOf(item)) / 2), apart);
  if (added && !(found.finding?.flagged && apart(found.finding) < apart(added))) return { item: added, shape: pair.volume.shapeOf(added) };
  const listed = found.finding && items.find((each) => !each.lesion && distance(each.centre, found.finding.centre) < 0.01);
  return { item: found.finding && { ...found.finding, said: listed?.said }, shape: found.finding?.shape };
}

/** The mean axis, the reader's if there is one, and the volume unless the reader has contradicted it. */
function sizesOf(item) {
  const { corrected_long_mm: long, corrected_short_mm: short = long, corrected_type: type = item.type, corrected_solid_mm: solid = item.solid_mm } = ownRow(item) ?? {};
  const [mm, mm3] = long ? [(Number(long) + Number(short)) / 2] : [item.mean_axis_mm, item.volume_mm3];
  // A nodule that turns denser may keep its size.
  const core = type === "part-solid" && solid && `solid part ${Number(solid).toFixed(1)} mm`;
  return { mm, mm3, words: [mm ? `${mm.toFixed(1)} mm` : "not measured", mm3 && volumeText(mm3), type, core, !long && item.size_note] };
}

function growthText(pair, item, { item: earlier, fault }) {
  if (fault) return fault;
  if (!earlier) return "The model has no finding here in this exam.";
  const [then, now] = [sizesOf(earlier), sizesOf(item)];
  const standing = verdictOf(earlier) === "reject" ? "rejected" : !verdictOf(earlier) && !earlier.lesion && !isFlagged(earlier) && `below threshold (${scoreText(earlier)})`;
  const lines = [`Then: ${[...then.words, standing].filter(Boolean).join(", ")}`, `Now: ${now.words.filter(Boolean).join(", ")}`];
  if (then.mm && now.mm) {
    const signed = (value, digits) => `${Number(value.toFixed(digits)) < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;
    const days = Math.round((Date.parse(pair.later.date) - Date.parse(pair.scan.date)) / 86400e3);
    const volume = then.mm3 && now.mm3 ? `, ${signed(100 * (now.mm3 / then.mm3 - 1), 0)}% in volume` : "";
    lines.push(`Change in ${counted(days, "day")}: ${signed(now.mm.toFixed(1) - then.mm.toFixed(1), 1)} mm${volume}`);
  }
  return lines.join("\n");
}

function drawEarlier() {
  const [large, item] = [views[viewer.large], judgedItem()];
  byId("change").textContent = "";
  if (!beside) return;
  if (beside.volume && state.whole) follow(beside);
  const { scan, volume, shift, trusted } = beside;
  if (!shift || !large) return clearPane("earlier", beside.note);
  const shifted = (point) => point.map((mm, axis) => mm + shift[axis]);
  const cursor = shifted(state.cursor);
  const { through } = large.plane;
  if (indexOf(volume, through, cursor[through]) !== nearestIndex(volume, through, cursor[through])) return clearPane("earlier", "The earlier exam does not reach this far.");
  for (const side of [".left", ".right", ".top", ".bottom"]) partOf("earlier", side).textContent = partOf(viewer.large, side).textContent;
  const counts = (item) => (verdictOf(item) ? verdictOf(item) !== "reject" : isFlagged(item));
  const marks = readingOf(scan).items.filter(counts).map((item) => markOf(item, volume.shapeOf(item)));
  const counterpart = item && counterpartOf(beside, item);
  if (counterpart) byId("change").textContent = growthText(beside, item, counterpart);
  if (counterpart?.item && !marks.some(({ centre }) => distance(centre, counterpart.item.centre) < 0.01)) marks.push(markOf(counterpart.item, counterpart.shape));
  const spanMm = [large.width / large.scale, large.height / large.scale];
  const ready = drawPane("earlier", large.plane, volume, { cursor, centre: shifted(large.centre), spanMm, marks });
  if (!ready || beside.asking || beside.seeking) byId("viewer").setAttribute("aria-busy", true);
  if (!trusted) partOf("earlier", ".note").textContent = "The alignment is only approximate here.";
}
