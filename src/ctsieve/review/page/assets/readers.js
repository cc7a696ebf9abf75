// Whose verdicts these are, and whether other readers' are shown.

/** The other readers, each as first spelled. */
function otherReaders(rows = allRows()) {
  const names = new Map(rows.filter((row) => says(row) && !isOwn(row)).map((row) => [readerOf(row), readerName(row.reader)]));
  return [...names.values()];
}

/** Verdicts that were given before any name become that reader's. */
function setReader(typed) {
  const name = cleanText(typed).replace(/\s+/g, " ") || RUN.reader || "";
  byId("reader").value = name;
  if (name === state.reader) return;
  const unnamed = state.reader ? [] : allRows().filter((row) => !row.reader);
  state.reader = name;
  if (unnamed.length) {
    const { changes, kept } = merging(unnamed.filter(says).map((row) => ({ ...row, reader: name })), "What was judged without a name");
    applyChanges([...changes, ...unnamed.filter((was) => !kept.some((row) => sameSubject({ ...was, reader: name }, row))).map((was) => ({ was }))]);
  }
  forgetSteps();
  dropDrafts();
  keeper.readerChanged();
  if (isConsensus(name) !== state.compare) setCompare(!state.compare);
  drawRun();
}

async function setCompare(compare) {
  state.compare = compare;
  press(byId("compare"), compare);
  try {
    if (compare) await keeper.showEveryone();
  } catch (error) {
    return say(error.message);
  }
  drawRun();
  if (!state.compare) return retract("compare");
  const others = otherReaders();
  const disputes = RUN.scans.reduce((sum, scan) => sum + tally(scan).disputed, 0);
  const where = isConsensus(state.reader) ? "" : " on the scans that you have finished";
  say(others.length ? `${counted(disputes, "dispute")}${where}. The other readers are: ${others.join(", ")}.` : "No other reader has judged anything yet.", "compare");
}
