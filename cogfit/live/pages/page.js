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
  byId("trouble").textContent = message;
}

// Run a demonstration: `trial(session)` shows one and tells it, and `meanings` explains each parameter.
async function demonstrate(trial, meanings) {
  const show = (id) => ["welcome", "task", "results"].forEach((it) => (byId(it).hidden = it !== id));
  const onWait = (waiting) => trouble(waiting ? "The connection is down. Your answer is kept, and will be sent." : "");
  try {
    const name = new URLSearchParams(location.search).get("name") ?? "";
    const session = await Cogfit.join({ name, onWait });
    byId("begin").disabled = false;
    if (session.trial === 1) await new Promise((go) => (byId("begin").onclick = go));
    show("task");
    while (!session.done) {
      byId("progress").textContent = `Trial ${session.trial} of ${session.trials}`;
      await trial(session);
    }
    show("results");
    const found = await session.estimate();
    byId("working").hidden = true;
    byId("unlike").hidden = !found.unlike_model;
    byId("estimates").append(
      element("tr", ...["", "Estimate", "90% interval"].map((it) => element("th", it))),
      ...found.parameters.map(({ parameter, median, low, high, unit }) =>
        element("tr", ...[meanings[parameter], `${rounded(median)} ${unit}`, `${rounded(low)} to ${rounded(high)}`].map((it) => element("td", it))),
      ),
    );
    byId("cautions").append(...found.warnings.map((it) => element("li", it)));
    byId("more").hidden = !found.warnings.length;
    byId("again").onclick = () => {
      session.forget();
      location.reload();
    };
    return found;
  } catch (error) {
    trouble(`${error.message} Reload the page to go on from where you were.`);
  }
}
