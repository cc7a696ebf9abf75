// What the page tells the reader. No message goes before there was time to read it.

const READING_MS = { least: 3000, perLetter: 50 };
const MOST_NOTES = 3;

const messages = new Map(); // by topic, oldest first

function drawMessages() {
  showChildren(byId("message"), [...messages.values()].map(({ line }) => line));
  byId("message").hidden = !messages.size;
  byId("message").scrollTop = byId("message").scrollHeight;
}

function retract(topic) {
  if (messages.delete(topic)) drawMessages();
}

function post(text, topic, until) {
  const line = element("p", until === Infinity ? "lasting" : "", text);
  line.onclick = () => retract(topic);
  messages.delete(topic);
  messages.set(topic, { line, until });
  for (const [old] of [...messages].filter(([, each]) => each.until < Infinity).slice(0, -MOST_NOTES)) messages.delete(old);
  drawMessages();
}

/** A note goes with the first key or click after its reading time, or for a newer one on its topic. */
const say = (text, topic = text) => post(text, topic, performance.now() + READING_MS.least + READING_MS.perLetter * text.length);

/** For work that was not saved. It stays until the reader closes it. */
const warn = (text, topic = text) => post(text, topic, Infinity);

function closeMessages(before = Infinity) {
  for (const [topic, { until }] of messages) if (until <= before) retract(topic);
}
for (const type of ["keydown", "click"]) addEventListener(type, () => closeMessages(performance.now()), true);

/** Unlike a message, this stays until its cause is gone. */
function warnUnsaved(text) {
  byId("unsaved").textContent = text;
  byId("unsaved").hidden = !text;
}

function reportFault(text) {
  document.body.dataset.fault = text;
  warn(`This page met a fault of ctsieve's: ${text}`);
}
addEventListener("error", (event) => reportFault(event.message));
addEventListener("unhandledrejection", (event) => reportFault(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => reportFault(`${event.violatedDirective} blocked ${event.blockedURI}`));
