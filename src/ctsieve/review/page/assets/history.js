// Undo and redo. A step is the changes that one action made.

const steps = { done: [], undone: [] };

function commit(changes) {
  const step = { changes };
  steps.done.push(step);
  steps.undone = [];
  applyChanges(changes);
  return step;
}

/** Take a step back, and give the step that did so. There is none if its rows have changed since. */
function reverse({ changes }) {
  if (!changes.every(({ now }) => saySame(heldRow(now), now))) return null;
  const back = changes.map(({ was, now }) => {
    const held = heldRow(now) ?? now;
    return says(was) ? replaced(held, { ...was, ...cellsOf(held, ownColumns(held)) }, versionOf(was)) : withdrawn(held);
  });
  applyChanges(back);
  return { changes: back };
}

/** Let the steps speak of a lesion as it is now, since measuring it is no step of the reader's. */
function amendSteps(row, cells) {
  for (const change of [...steps.done, ...steps.undone].flatMap(({ changes }) => changes)) {
    for (const side of ["was", "now"]) if (says(change[side]) && sameSubject(change[side], row)) change[side] = filled({ ...change[side], ...cells });
  }
}

function forgetSteps(row) {
  const isOther = ({ changes }) => row && !changes.every(({ now }) => sameSubject(now, row));
  Object.assign(steps, { done: steps.done.filter(isOther), undone: steps.undone.filter(isOther) });
}

/** Go to what a row speaks of, so that the reader sees what has changed. */
function showSubject(row) {
  const [scan, centre] = [scanOf(row), centreOf(row)];
  if (!scan) return;
  const { items } = readingOf(scan);
  const item = centre && (items.find((each) => ownRow(each) === row) ?? items.find((each) => distance(each.centre, centre) <= RUN.samePlaceMm));
  if (scan !== state.scan) openScan(scan, (listed) => (centre ? item : listed[0]));
  else if (centre) openItem(item);
  if (centre && !item) moveCursor(centre);
}

function changeText({ was, now }) {
  const differs = (name) => !sameCells(was, now, CORRECTED_SIZES.includes(name) ? CORRECTED_SIZES : [name]);
  const [before, after] = [was, now].map((row) => filled(cellsOf(row, SAID.filter(differs))));
  const text = (cells) => (says(cells) || differs("verdict") ? rowText(cells) : "a blank");
  return `${subjectName(says(now) ? now : was)} went from ${text(before)} to ${text(after)}`;
}

function travel(from, to, verb, done) {
  if (!from.length) return say(`There is nothing to ${verb}.`);
  const last = from.pop();
  const step = reverse(last);
  drawRun();
  if (!step) return warn(`Nothing was ${done}, since another tab has changed ${subjectName(last.changes[0].now)}.`);
  to.push(step);
  if (last.file) say(`${capitalised(done)}: loading ${(step.file = last.file)}.`);
  else {
    showSubject(step.changes[0].now);
    say(`${capitalised(done)}: ${step.changes.map(changeText).join(", and ")}.`);
  }
  drawRun();
}

const undo = () => travel(steps.done, steps.undone, "undo", "undone");
const redo = () => travel(steps.undone, steps.done, "redo", "redone");
