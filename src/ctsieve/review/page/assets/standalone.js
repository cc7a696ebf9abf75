// What report.html has in place of a server: the browser's storage, and pictures in or beside it.

// One entry for each row, so that two tabs cannot overwrite each other's verdicts. The keys are
// those of release 0.2.0, whose rows are read as they are.
const storageKey = (...parts) => JSON.stringify(["ctsieve", 2, RUN.key, ...parts]);
const rowKey = (row) => storageKey("row", row.seriesuid, row.scan_key, row.reader ?? "", centreOf(row));
const storedRow = (key) => JSON.parse(localStorage.getItem(key));
let storageFailed = false;

function withStorage(work) {
  try {
    if (!storageFailed) return work();
  } catch {
    storageFailed = true;
    warnUnsaved("This browser will not keep verdicts for this page. Save them before you close it.");
  }
}

function recallRows() {
  const prefix = storageKey("row").slice(0, -1);
  const rows = Object.keys(localStorage).filter((key) => key.startsWith(prefix)).map(storedRow);
  const byScan = new Map();
  for (const row of rows.sort((a, b) => (momentOf(b) || 0) - (momentOf(a) || 0))) {
    const later = byScan.get(row.seriesuid) ?? [];
    if (!later.some((each) => sameSubject(each, row))) byScan.set(row.seriesuid, [...later, row]);
  }
  holdRows(byScan, true);
}

/** The first release kept one word under each finding's exact place. */
function upgradeStorage() {
  for (const scan of RUN.scans) {
    for (const finding of scan.findings) {
      const key = JSON.stringify(["ctsieve", 1, RUN.key, scan.id, finding.centre]);
      const verdict = localStorage.getItem(key);
      if (!verdict) continue;
      const { now } = revised(undefined, { ...subjectCells(scan, finding), verdict });
      if (!heldRow(now)) applyChanges([{ now }]);
      if (!storageFailed) localStorage.removeItem(key);
    }
  }
}

const keeper = {
  async start() {
    withStorage(() => {
      state.reader = localStorage.getItem(storageKey("reader")) ?? "";
      recallRows();
      upgradeStorage();
    });
    addEventListener("storage", () => {
      withStorage(() => {
        // The tab that gave a name has taken the unnamed verdicts with it.
        if (!state.reader && !hasFocus(byId("reader"))) byId("reader").value = state.reader = localStorage.getItem(storageKey("reader")) ?? "";
        recallRows();
      });
      drawRun();
    });
  },
  write(changes) {
    withStorage(() => {
      if (!changes.every(({ was, now }) => [was, now].some((row) => saySame(storedRow(rowKey(was ?? now)), row)))) {
        recallRows();
        return warnRefused(changes, CHANGED_ELSEWHERE);
      }
      for (const { was, now } of changes) {
        if (now) localStorage.setItem(rowKey(now), JSON.stringify(now));
        if (was && !(now && rowKey(was) === rowKey(now))) localStorage.removeItem(rowKey(was));
      }
    });
  },
  readerChanged: () => withStorage(() => localStorage.setItem(storageKey("reader"), state.reader)),
  async showEveryone() {},
  hasUnsaved: () => storageFailed && allRows().length > 0,
};

const awaited = new Map();

/** Each file under report_data/ calls this. */
function receivePictures(name, pictures) {
  awaited.get(name)?.splice(0).forEach((resolve) => resolve(pictures));
}

function fetchPictures({ pictures: name }) {
  if (!RUN.dataFolder) return JSON.parse(byId(name).textContent);
  return new Promise((resolve, reject) => {
    awaited.set(name, [...(awaited.get(name) ?? []), resolve]);
    const script = element("script");
    script.src = `${RUN.dataFolder}/${name}.js`;
    script.onload = script.onerror = () => {
      script.remove();
      reject(new Error(`Keep the folder ${RUN.dataFolder} beside report.html.`));
    };
    document.head.append(script);
  });
}

/** `pictures` lasts while the scan is open. */
async function fetchCrops(scan, finding, pictures) {
  const { projection, findings } = await (pictures.all ??= fetchPictures(scan));
  return { projection, ...findings[finding.number - 1] };
}

/** Where the finding lies in the body. */
function drawContext() {
  const slice = cropsOf(state.item)?.slice;
  const places = [["whole-slice", PLANES.axial, slice, viewer.window], ["projection", PLANES.coronal, state.pictures?.projection]];
  for (const [id, plane, picture, window] of places) {
    if (!slice) {
      clearPane(id);
      continue;
    }
    const view = new View(canvasOf(id), plane, middleOf(picture), spanOf(picture, plane));
    view.image(picture, picture.cut(plane, 0, 0), window ?? GREYS_AS_THEY_ARE);
    view.ring(state.item.centre, radiusOf(state.item) + 6, COLOURS.flagged);
    view.scaleBar();
  }
}

hooks.drawn.push(drawContext);
start();
