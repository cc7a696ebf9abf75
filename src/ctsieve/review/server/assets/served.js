// What the server's page adds to the shared one.

Object.assign(KEYS, {
  i: () => toggleTool("add"),
  f: once(() => setFullyRead(true)),
  e: () => {
    showEarlier = !showEarlier;
    offerEarlier();
  },
});

hooks.scanOpened.push(openWholeScan, offerEarlier);
hooks.drawn.push(drawEarlier, measureLeftLesions, () => press(byId("fully-read"), readingOf(state.scan).fullyRead));
hooks.started.push(loadExams, () => {
  listenToPane("earlier", () => viewer.large);
  // The second click of a double click would take the mark back.
  byId("fully-read").onclick = (event) => event.detail > 1 || setFullyRead(!readingOf(state.scan).fullyRead);
  byId("earlier-exams").onchange = ({ target }) => {
    showEarlier = target.selectedIndex < target.length - 1;
    openEarlier();
  };
});

start();
