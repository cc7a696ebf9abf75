// A reader's sizes, as typed or as drawn with rulers.

const SIZE = String.raw`(\d+(?:[.,]\d*)?|[.,]\d+)\s*(mm|cm)?`;
const TYPED_SIZES = new RegExp(String.raw`^${SIZE}(?:\s*[x×*]\s*${SIZE})?$`, "i");
const LEAST_AXES_DEGREES = 60;
const RULER_PIXELS = 8;

/** The millimetres in "8", "8,5 mm" or "1.2 x 0.8 cm". Other text stays as it is, to be refused. */
function sizesIn(text) {
  const [, first, firstUnit, second, secondUnit] = text.match(TYPED_SIZES) ?? [];
  const mm = (number, unit) => String(Number((numberOf(number) * (/cm/i.test(unit) ? 10 : 1)).toFixed(2)));
  if (!first) return [text];
  return second ? [mm(first, firstUnit ?? secondUnit), mm(second, secondUnit ?? firstUnit)].sort((a, b) => b - a) : [mm(first, firstUnit)];
}

/** What is wrong with a row's sizes, if anything. */
function sizeFault(row) {
  const [long, short, solid] = CORRECTED_SIZES.map((name) => numberOf(row[name]));
  const wrong = CORRECTED_SIZES.find((name) => row[name] && !(numberOf(row[name]) > 0 && numberOf(row[name]) <= RUN.largestSizeMm));
  if (wrong) return `"${row[wrong]}" is no size. Give millimetres above 0 and up to ${RUN.largestSizeMm}.`;
  if (short && !(short <= long)) return `the short axis of ${short} mm needs a long axis that is at least as large.`;
  if (solid > long) return `the solid part of ${solid} mm is larger than the lesion.`;
}

/** The three fields' texts as cells, or else a fault. `was` has the cells that they began with. */
function typedSizes(texts, was) {
  const [longText, shortText, solidText] = CORRECTED_SIZES.map((name) => texts[name]);
  const isNewShort = shortText !== was.corrected_short_mm;
  const [long, paired] = sizesIn(longText);
  const single = (text) => (sizesIn(text).length === 1 ? sizesIn(text)[0] : text);
  if (paired && isNewShort && shortText && single(shortText) !== paired) return { fault: "the short axis is given twice." };
  if (!paired && isNewShort && shortText && /cm/i.test(longText) !== /cm/i.test(shortText) && ![longText, shortText].some((text) => /mm/i.test(text))) {
    return { fault: "only one axis is in centimetres. Give both their unit." };
  }
  const short = paired ?? (long || isNewShort ? single(shortText) : "");
  const cells = { corrected_long_mm: long, corrected_short_mm: short, corrected_solid_mm: single(solidText) };
  return { cells, fault: sizeFault(cells) };
}

const lengthOf = ({ from, to }) => distance(from, to);

/** Two rulers are a lesion's axes if they lie on one image, nearly at right angles. */
function areAxes(a, b) {
  const along = ({ from, to }) => to.map((mm, axis) => mm - from[axis]);
  const cosine = along(a).reduce((sum, mm, axis) => sum + mm * along(b)[axis], 0) / (lengthOf(a) * lengthOf(b));
  const { through } = a.plane;
  return a.plane === b.plane && Math.abs(a.from[through] - b.from[through]) < 0.01 && Math.abs(cosine) <= Math.cos((LEAST_AXES_DEGREES * Math.PI) / 180);
}

/** The last ruler across the lesion, with the last one before it that can be its other axis. */
function correctFromRulers() {
  const [{ scan }, item] = [state, chosenForVerdict()];
  if (!item) return;
  const crosses = (ruler) => ruler.pane in PLANES && distance(item.centre, ruler.from.map((mm, axis) => (mm + ruler.to[axis]) / 2)) <= Math.max(radiusOf(item), lengthOf(ruler) / 2);
  const [last, ...earlier] = viewer.rulers.filter(crosses).reverse();
  if (!last) {
    changeView({ tool: "ruler" });
    return say("Drag across the lesion once, or along both axes, and choose this button again.");
  }
  const [long, short = ""] = [last, earlier.find((ruler) => areAxes(ruler, last))].filter(Boolean).map((ruler) => Number(lengthOf(ruler).toFixed(1))).sort((a, b) => b - a);
  const cells = { corrected_long_mm: String(long), corrected_short_mm: String(short) };
  const fault = sizeFault({ ...ownRow(item), ...cells });
  if (fault) return warn(`The rulers' size was not saved on ${nameOf(scan, item)}: ${fault}`);
  dropDraft(drafts.get("sizes"));
  correct(scan, item, cells);
  if (earlier.length && !short) say(`The size of ${nameOf(scan, item)} is that of your last ruler alone, since no other crosses it at a right angle on that image.`);
}

function rulersOn(id) {
  const { plane, volume, mm } = views[id];
  return viewer.rulers.filter((ruler) => ruler.pane === id && ruler.plane === plane && Math.abs(ruler.from[plane.through] - mm) < volume.step[plane.through] / 2);
}

function rulerAt(id, point) {
  const apart = ({ from, to }) => {
    const share = clamp(from.reduce((sum, mm, axis) => sum + (point[axis] - mm) * (to[axis] - mm), 0) / distance(from, to) ** 2, 0, 1);
    return distance(point, from.map((mm, axis) => mm + share * (to[axis] - mm))) * views[id].scale;
  };
  return smallest(rulersOn(id).filter((ruler) => apart(ruler) <= RULER_PIXELS), apart);
}

const removeRuler = (gone = viewer.rulers.at(-1)) => changeView({ rulers: viewer.rulers.filter((ruler) => ruler !== gone) });
