"use strict";
// What every other script shares. Text reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const RUN = JSON.parse(byId("run").textContent);
const runStop = () => RUN.stops.find((stop) => stop.threshold === null);

const state = {
  reader: "",
  compare: false,
  stop: runStop(),
  scan: null,
  pictures: null, // the crops that the run keeps of this scan's findings
  whole: null, // the scan itself, which only the server has
  fault: "", // why pictures are missing
  item: null, // the chosen finding, or a lesion that a reader added
  cursor: null,
  away: false, // whether the last click was beside `item`
};

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const press = (button, pressed) => button.setAttribute("aria-pressed", Boolean(pressed));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** Between two points in a plane or in space. */
const distance = (a, b) => Math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a.length > 2 ? (a[2] - b[2]) ** 2 : 0));
/** From a cell or a field, with a decimal point or comma. A blank one gives NaN. */
const numberOf = (text = "") => Number(text.trim().replace(",", ".").replace("−", "-") || NaN);
const smallest = (values, score) => values.reduce((best, value) => (score(value) < score(best) ? value : best), values[0]);

/** Leaves the parent alone if these are its children already, so that focus and scrolling stay. Gives whether it changed. */
function showChildren(parent, children) {
  const same = parent.children.length === children.length && children.every((child, n) => parent.children[n] === child);
  if (!same) parent.replaceChildren(...children);
  return !same;
}
