// The list of a scan's findings. It may hold hundreds, so a card is drawn only when it changes, and
// gets its picture only when it comes into view.

const cardsInView = new Map(); // with their items

const cardWatcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) isIntersecting ? cardsInView.set(target, target.item) : cardsInView.delete(target);
    drawThumbnails();
  },
  { root: byId("findings"), rootMargin: "100px" },
);

function cardLines(item) {
  const row = ownRow(item);
  const measured = item.mean_axis_mm ?? item.diameter_mm;
  const size = sizeText(row) ?? (measured && `${item.volume_mm3 ? "" : "~"}${measured.toFixed(0)} mm`);
  const unjudged = item.lesion && !row ? "another reader's" : item.lesion ? "no verdict" : isFlagged(item) ? "flagged" : "below threshold";
  return {
    title: item.lesion ? "Added" : `#${item.number} · ${scoreText(item)}`,
    facts: [size, row?.answer_lobe ?? item.lobe ?? item.side, row?.corrected_type ?? item.type].filter(Boolean).join(", "),
    comment: [row, ...item.said].find((each) => each?.comment)?.comment,
    status: capitalised(row?.verdict ?? unjudged),
  };
}

/** A card stays the same element, so that a click that began on it survives a redraw. */
function cardOf(item) {
  item.card ??= Object.assign(element("button", "", element("canvas"), element("span")), { item, onclick: () => openItem(item) });
  const [{ card }, lines, flagged] = [item, cardLines(item), isFlagged(item)];
  if (card.drawn === (card.drawn = JSON.stringify([lines, flagged, item.disputed, item === state.item]))) return card;
  card.className = flagged || item.lesion ? "" : "below";
  card.title = lines.comment ?? "";
  card.firstChild.hidden = Boolean(item.lesion);
  card.setAttribute("aria-current", item === state.item);
  card.lastChild.replaceChildren(
    element("b", flagged ? "flagged" : "", lines.title),
    element("small", "", lines.facts),
    lines.comment ? element("small", "comment", `✎ ${lines.comment}`) : "",
    element("small", verdictOf(item), lines.status, item.disputed ? element("b", "disputed", " · Disputed") : ""),
  );
  return card;
}

function drawThumbnails() {
  for (const [card, item] of cardsInView) {
    if (!card.isConnected || item.lesion || card.window === viewer.window) continue;
    const cube = wantCrops(item)?.cube;
    if (!cube) continue;
    const index = nearestIndex(cube, 2, item.centre[2]);
    const view = new View(card.firstChild, PLANES.axial, item.centre, [0.7 * cube.field, 0.7 * cube.field]);
    view.image(cube, cube.cut(PLANES.axial, index, index), (card.window = viewer.window));
  }
}

function drawCards() {
  const [list, cards] = [byId("findings"), listedItems().map(cardOf)];
  const hadFocus = hasFocus(list);
  if (showChildren(list, cards)) {
    cardWatcher.disconnect();
    cardsInView.clear();
    cards.forEach((card) => cardWatcher.observe(card));
  }
  if (hadFocus) state.item?.card?.focus();
}
