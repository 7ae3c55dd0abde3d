// What cogfit's own pages share. Text only ever goes in as text.
"use strict";

const byId = (id) => document.getElementById(id);
const rounded = (value) => Number(value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 });

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function trouble(message) {
  byId("trouble").hidden = !message;
  // A screen reader would read the same alert out again.
  if (byId("trouble").textContent !== message) byId("trouble").textContent = message;
}
