"use strict";
// What every other script shares. Text reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const RUN = JSON.parse(byId("run").textContent);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function say(text) {
  byId("message").textContent = text;
  byId("message").hidden = !text;
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
