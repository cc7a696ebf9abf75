// Talk to the server, and keep the verdicts there. None is called saved before it is on the disk.

const TOKEN = new URLSearchParams(location.search).get("token");
const POLL_MS = 2000;
const PATIENCE_MS = 15000;

async function ask(path, { body, signal, query } = {}) {
  const address = `${path}?${new URLSearchParams({ token: TOKEN, ...query })}`;
  const posting = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, { ...posting, signal }).catch(() => {
    throw new Error("The server does not answer. Is ctsieve review still running?");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

const askJson = async (path, options) => (await ask(path, options)).json();
const pathOf = (scan) => `scans/${scan.number}`;

const outbox = []; // steps that the server has not confirmed, oldest first
const link = { sending: false, fault: "", edition: 0, holds: null, everyone: false, refused: false, following: false };

function drawSaving() {
  const failed = link.fault && outbox.length;
  const [text, colour] = failed ? ["Not saved", "failed"] : outbox.length ? ["Saving…", "flagged"] : link.refused ? ["Not saved", "flagged"] : link.fault ? ["No server", "failed"] : ["Saved", "accept"];
  Object.assign(byId("saved"), { textContent: text, className: colour });
  const rescue = "This page keeps trying. Before you close it, choose Download, and Load that file later.";
  warnUnsaved(failed ? `${counted(outbox.length, "change")} not saved. ${link.fault} ${rescue}` : link.fault);
}

async function send() {
  if (link.sending) return;
  link.sending = true;
  while (outbox.length) {
    try {
      await ask("verdicts", { body: { changes: outbox[0] }, signal: AbortSignal.timeout(PATIENCE_MS) });
    } catch (error) {
      if (![409, 413, 422].includes(error.status)) {
        link.fault = error.message;
        break;
      }
      warnRefused(outbox[0], error.status === 409 ? CHANGED_ELSEWHERE : capitalised(error.message));
      link.refused = true;
    }
    outbox.shift();
    link.fault = "";
  }
  link.sending = false;
  if (link.refused && !outbox.length) await refresh().catch((error) => (link.fault = error.message));
  drawSaving();
}

/**
 * Take in the scans on which other tabs and readers have saved, unless that would hide a change
 * made here. `link.holds` is the reader whose rows the page has, or blank for everyone's.
 */
async function refresh() {
  const wanted = () => (link.everyone ? "" : state.reader);
  const [before, reader, waiting] = [book.edition, wanted(), outbox.length];
  const known = link.refused || link.holds !== reader ? 0 : link.edition;
  const { edition, scans } = await askJson("verdicts", { query: { known, reader }, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (waiting || outbox.length || before !== book.edition || reader !== wanted()) return;
  Object.assign(link, { edition, holds: reader, refused: false });
  if (known ? !scans.length : !scans.length && !book.byScan.size) return;
  holdRows(scans, !known);
  if (state.scan) drawRun();
}

async function poll() {
  if (outbox.length) return send();
  try {
    await refresh();
    if (link.following) await followRun();
    link.fault = "";
  } catch (error) {
    link.fault = error.message;
  }
  drawSaving();
}

const keeper = {
  async start() {
    state.reader = sessionStorage.getItem(TOKEN) ?? RUN.reader;
    await poll();
    link.following = true;
    setInterval(() => (outbox.length || !document.hidden) && poll(), POLL_MS);
    addEventListener("focus", () => poll());
  },
  write(changes) {
    outbox.push(changes);
    drawSaving();
    send();
  },
  readerChanged() {
    sessionStorage.setItem(TOKEN, state.reader);
    poll();
  },
  async showEveryone() {
    link.everyone = true;
    while (link.sending) await new Promise((resolve) => setTimeout(resolve, 50));
    while (link.holds !== "" && !outbox.length) await refresh();
  },
  hasUnsaved: () => outbox.length > 0,
};
