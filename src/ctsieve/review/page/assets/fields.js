// The fields and menus beside the pictures. What is typed is a draft until Enter is pressed or the
// focus leaves. A draft belongs to the finding that it was begun on, and a field without one
// always shows what is saved.

const FIELDS = [...document.querySelectorAll("[data-column]")];
const drafts = new Map(); // by group of fields
let browsing = null; // the menu that the keys are going through, and the step that they have made

const groupOf = (field) => field?.dataset?.group ?? field?.id;
const isOnItem = (field) => byId("corrections").contains(field);
const hasFocus = (part) => part.contains(document.activeElement);
const columnsOf = ({ fields }) => fields.map((field) => field.dataset.column);
/** As the server and the files will keep it. */
const cleanText = (text) => text.replace(/[\0-\x1f\x7f-\x9f\u2028\u2029]/g, " ").toWellFormed().normalize("NFC").trim();

function drawFields() {
  const { item, scan } = state;
  // Keys would become commands if the field that is being typed in went away.
  const offer = (part, offered) => [part, ...(part.labels ?? [])].forEach((each) => (each.hidden = !offered && !hasFocus(part)));
  for (const field of FIELDS) {
    const draft = drafts.get(groupOf(field));
    const saved = (isOnItem(field) ? ownRow(item) : rowOn(scan))?.[field.dataset.column] ?? "";
    if (!draft && field.value !== saved) field.value = saved;
    field.setAttribute("aria-invalid", Boolean(draft?.refused));
    field.classList.toggle("draft", Boolean(draft));
  }
  for (const part of document.querySelectorAll("[data-lung]")) offer(part, REGION === "lung" && scan.status !== "failed");
  offer(byId("corrected_solid_mm"), (ownRow(item)?.corrected_type ?? item?.type) === "part-solid" || ownRow(item)?.corrected_solid_mm);
  offer(byId("corrections"), item);
  byId("nodule-answers-given").textContent = answerTexts(ownRow(item)).join(", ");
  byId("exam-answers-given").textContent = answerTexts(rowOn(scan)).join(", ");
  for (const area of document.querySelectorAll("textarea")) fitText(area);
}

function fitText(area) {
  if (area.fitted === (area.fitted = `${area.clientWidth} ${area.value}`)) return;
  Object.assign(area.style, { height: "auto", overflowY: "hidden" });
  Object.assign(area.style, { height: `${area.scrollHeight + 2}px`, overflowY: "auto" });
}

function onTyping(field) {
  const group = groupOf(field);
  if (!drafts.has(group)) {
    const item = isOnItem(field) ? state.item : undefined;
    const draft = { group, fields: FIELDS.filter((each) => groupOf(each) === group), scan: state.scan, item };
    drafts.set(group, Object.assign(draft, { was: cellsOf(rowOn(draft.scan, item), columnsOf(draft)) }));
  }
  const draft = drafts.get(group);
  draft.typedThere = isInView(draft);
  drawFields();
}

const isInView = ({ scan, item }) => scan === state.scan && (item === undefined || (item !== null && item === judgedItem()));
const topicOf = ({ group, scan, item }) => JSON.stringify([group, scan.id, item?.number ?? item?.centre]);

/** Why a draft may not be saved where it was begun, if so. Only Enter replaces what another tab has saved. */
function draftFault(draft, cells, insisting) {
  const { scan, item, was } = draft;
  if (!RUN.scans.includes(scan) || (item !== undefined && !readingOf(scan).items.includes(item))) return "it is no longer there.";
  if (!draft.typedThere && !isInView(draft)) return "the cursor had left it. Return to it with Centre, and press Enter in the field.";
  const [saved, columns] = [rowOn(scan, item), columnsOf(draft)];
  if ([was, cells].some((each) => sameCells(saved, each, columns))) return;
  const seen = draft.shown && sameCells(saved, draft.shown, columns);
  draft.shown = cellsOf(saved, columns);
  if (!(seen && insisting)) return `another tab has meanwhile saved ${rowText(filled(draft.shown))}. Press Enter in the field to replace that, or Esc to keep it.`;
}

/** Gives whether the fields are now free of their draft. */
function saveDraft(draft, insisting) {
  if (!draft) return true;
  const { scan, item, group, fields, was } = draft;
  const texts = Object.fromEntries(fields.map((field) => [field.dataset.column, cleanText(field.value)]));
  const { cells, fault: wrong } = group === "sizes" ? typedSizes(texts, was) : { cells: texts };
  if (!wrong && sameCells(cells, was, columnsOf(draft))) return dropDraft(draft);
  const fault = wrong ?? draftFault(draft, cells, insisting);
  if (fault) {
    const typed = group === "sizes" ? `The size ${[texts.corrected_long_mm, texts.corrected_short_mm].filter(Boolean).join(" × ") || texts.corrected_solid_mm}` : `The comment “${texts.comment}”`;
    warn(`${typed} was not saved on ${nameOf(scan, item)}: ${fault}`, topicOf(draft));
    draft.refused = true;
    drawFields();
    return false;
  }
  dropDraft(draft);
  (group === "sizes" ? correct : record)(scan, item, cells);
  return true;
}

function dropDraft(draft) {
  if (!draft) return true;
  drafts.delete(draft.group);
  retract(topicOf(draft));
  drawFields();
  return true;
}

/** Drafts that were refused give way to another finding's cells. Their messages stay. */
function dropDrafts(stays = () => false) {
  for (const draft of drafts.values()) if (!stays(draft) && !draft.fields.some(hasFocus)) drafts.delete(draft.group);
}

/** A menu saves at once. Keys pass other entries on their way, so only their last choice stays. */
function onChoosing(menu) {
  const [{ scan }, cells] = [state, { [menu.dataset.column]: menu.value }];
  const item = isOnItem(menu) ? chosenForVerdict() : undefined;
  if (item === null) return drawFields();
  if (browsing?.item === item) takeBackBrowsing(menu);
  browsing = { menu, item, step: item ? correct(scan, item, cells) : record(scan, item, cells) };
}

function takeBackBrowsing(menu) {
  if (browsing?.menu === menu && browsing.step && browsing.step === steps.done.at(-1)) reverse(steps.done.pop());
  browsing = null;
}

/** Enter saves and Esc takes back. Both give the keys back to the pictures. */
function onFieldKey(event) {
  const { target: field, key } = event;
  if (!["Enter", "Escape"].includes(key) || event.isComposing || (key === "Enter" && field.matches("button, summary"))) return;
  event.preventDefault();
  if (key === "Escape") {
    if (field === byId("reader")) field.value = state.reader;
    takeBackBrowsing(field);
    dropDraft(drafts.get(groupOf(field)));
    drawRun();
  }
  if (saveDraft(drafts.get(groupOf(field)), true)) field.blur();
}

function listenToFields() {
  for (const field of FIELDS) field.addEventListener(field.matches("select") ? "change" : "input", () => (field.matches("select") ? onChoosing : onTyping)(field));
  // Saving moves the lists, so while a button is held down it waits, or the click would miss.
  let held = null;
  const leave = (group) => (held ? held.push(group) : saveDraft(drafts.get(group)));
  const release = () => {
    const groups = held ?? [];
    held = null;
    groups.forEach(leave);
  };
  for (const type of ["pointerup", "pointercancel", "keydown"]) addEventListener(type, release, true);
  addEventListener("pointerdown", ({ target }) => {
    if (!target.closest("select, :disabled")) held ??= [];
    if (!target.closest("#remarks, input, select, label")) document.activeElement?.blur(); // which a finger would not do
  });
  addEventListener("focusout", ({ target: field, relatedTarget: next }) => {
    // A field keeps the focus while the reader is in another window, and its text may be half typed.
    const paused = field === document.activeElement;
    if (paused && !field.matches("textarea")) return;
    browsing = null;
    if (field === byId("reader")) setReader(field.value);
    else if (groupOf(next) !== groupOf(field)) leave(groupOf(field));
  });
  addEventListener("beforeunload", (event) => {
    const saved = [...drafts.values()].map((draft) => saveDraft(draft));
    if (saved.includes(false) || keeper.hasUnsaved()) event.preventDefault();
  });
  // After the mouse, the keys go to the pictures. After keys, the focus stays where it is.
  let typedInMenu = false;
  for (const type of ["keydown", "pointerdown", "focusin"]) addEventListener(type, () => (typedInMenu = type === "keydown"), true);
  addEventListener("change", ({ target }) => target.matches("select") && !typedInMenu && target.blur());
  addEventListener("click", ({ target, detail }) => detail && target.closest("button, summary, [type=range]")?.blur());
}
