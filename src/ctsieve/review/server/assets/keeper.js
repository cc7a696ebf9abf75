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
const pathOf = (scan) => `scans/${RUN.scans.indexOf(scan)}`;

const outbox = []; // steps that the server has not confirmed, oldest first
const link = { sending: false, fault: "", edition: "", everyone: false, refusal: "" };

function drawSaving() {
  const failed = link.fault && outbox.length;
  const [text, colour] = failed ? ["Not saved", "failed"] : outbox.length ? ["Saving…", "flagged"] : link.fault ? ["No server", "failed"] : ["Saved", "accept"];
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
      link.refusal = error.status === 409 ? error.message : `That was not saved: ${error.message}`;
    }
    outbox.shift();
    link.fault = "";
  }
  link.sending = false;
  if (link.refusal && !outbox.length) {
    await refresh(true).catch((error) => (link.fault = error.message));
    say(link.refusal);
    link.refusal = "";
  }
  drawSaving();
}

/** Take in what other tabs and readers have saved, unless that would hide a change made here. */
async function refresh(whole) {
  if (whole) link.edition = "";
  const [before, query] = [book.edition, { known: link.edition, reader: link.everyone ? "" : state.reader }];
  const waiting = outbox.length;
  const response = await ask("verdicts", { query, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 204) return;
  const { edition, rows } = await response.json();
  if (waiting || outbox.length || before !== book.edition || query.reader !== (link.everyone ? "" : state.reader)) return;
  link.edition = edition;
  // "Ann" goes on with the verdicts of "ann".
  state.reader = rows.map(readerOf).find((name) => name.toLowerCase() === state.reader.toLowerCase()) ?? state.reader;
  holdRows(rows);
  if (state.scan) drawRun();
}

async function poll() {
  if (outbox.length) return send();
  try {
    await refresh();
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
    setInterval(() => (outbox.length || !document.hidden) && poll(), POLL_MS);
    addEventListener("focus", () => poll());
  },
  write(changes) {
    outbox.push(changes);
    link.edition = "";
    drawSaving();
    send();
  },
  readerChanged() {
    sessionStorage.setItem(TOKEN, state.reader);
    link.edition = "";
    poll();
  },
  async showEveryone() {
    link.everyone = true;
    while (link.sending) await new Promise((resolve) => setTimeout(resolve, 50));
    await refresh(true);
  },
  hasUnsaved: () => outbox.length > 0,
};
