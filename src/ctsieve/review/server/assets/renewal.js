// Follow the run: whose its scans are, and what `detect` or the node adds to it or changes in it.

let examsTimer;

/** Whose each scan is takes a look at its files, so the page opens first. */
async function loadExams() {
  const known = await askJson("exams").catch(() => ({ scans: {} })); // the bar tells of a lost server
  const scans = new Map(RUN.scans.map((scan) => [scan.id, scan]));
  const before = state.scan.earlier ?? [];
  for (const [id, exam] of Object.entries(known.scans)) {
    const scan = scans.get(id);
    if (scan && (known.complete || !scan.patient)) Object.assign(scan, exam, { earlier: exam.earlier.map((other) => scans.get(other)).filter(Boolean) });
  }
  byId("exams-note").hidden = Boolean(known.complete);
  drawRun();
  clearTimeout(examsTimer);
  if (!known.complete) examsTimer = setTimeout(loadExams, POLL_MS);
  if (known.fault) warn(`The scans' patients and dates could not be read. ${known.fault}`);
  const after = state.scan.earlier ?? [];
  if (after.length !== before.length || after.some((scan, n) => scan !== before[n])) offerEarlier();
}

/** A scan keeps its number while its result stays the same, and the page keeps it as it is. */
async function followRun() {
  const response = await ask("run", { query: { known: RUN.edition }, signal: AbortSignal.timeout(PATIENCE_MS) });
  const run = response.status === 204 ? RUN : await response.json();
  if (run.edition <= RUN.edition) return;
  if (!state.scan || run.task !== RUN.task || (!REGION && run.scans.some(({ region }) => region))) return outbox.length || drafts.size || location.reload();
  const [old, open] = [RUN.scans, state.scan];
  const [byNumber, byName] = ["number", "id"].map((name) => new Map(old.map((scan) => [scan[name], scan])));
  const scans = run.scans.map((scan) => byNumber.get(scan.number) ?? listedScan({ ...scan, ...cellsOf(byName.get(scan.id), ["patient", "date"]) }));
  Object.assign(RUN, { edition: run.edition, stops: run.stops, scans });
  state.stop = RUN.stops.find(({ rate, threshold }) => (state.stop.threshold === null ? threshold === null : rate === state.stop.rate)) ?? runStop();
  byId("model").textContent = run.model;
  const fresh = scans.filter(({ number }) => !byNumber.has(number));
  const counts = { new: fresh.filter(({ id }) => !byName.has(id)).length, renewed: fresh.filter(({ id }) => byName.has(id)).length };
  counts.gone = old.length + counts.new - scans.length;
  const parts = Object.entries(counts).filter(([, count]) => count).map(([word, count]) => `${counted(count, "scan")} ${count === 1 ? "is" : "are"} ${word}`);
  if (parts.length) say(`The run has changed: ${parts.join(", ")}.`, "run");
  if (!scans.includes(open) && scans.length) {
    const renewed = scans.find(({ id }) => id === open.id);
    // Nothing is chosen, so that a key that was meant for the old finding judges no other.
    openScan(renewed ?? scans[0], () => null);
    warn(renewed ? `${scanName(open)} was examined again, and its findings may differ. Your verdicts are kept.` : `${scanName(open)} is no longer in the run.`);
  }
  drawRun();
  loadExams();
}
