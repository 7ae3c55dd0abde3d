// The course of a demonstration: the welcome, the trials, and the person's estimates.
"use strict";

const IDLE_SECONDS = 60;

function showSection(id) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== id;
  byId(id).querySelector("h1")?.focus();
}

async function welcome(session) {
  byId("who").hidden = !session.name;
  byId("name").textContent = session.name;
  byId("other").onclick = () => session.leave();
  byId("begin").disabled = false;
  await new Promise((go) => (byId("begin").onclick = go));
  byId("begin").disabled = true;
}

// A meaning is a name; or a `name`, more `words`, and whether the number is shown as a `percent`.
function estimateRow({ median, low, high, unit }, meaning, isUnsettled) {
  const { name, words, percent } = typeof meaning === "string" ? { name: meaning } : meaning;
  const shown = (value) => (percent ? `${Number((100 * value).toFixed(value < 0.1 ? 1 : 0))}%` : rounded(value));
  const cell = (text, note) => element("td", text, ...(note ? [element("small", note)] : []));
  const estimate = cell(`${shown(median)} ${unit}`, isUnsettled && "not pinned down");
  const row = element("tr", cell(name, words), estimate, cell(`${shown(low)} to ${shown(high)}`));
  row.classList.toggle("unsettled", isUnsettled);
  return row;
}

function showEstimates({ trials, lost, parameters, unlike_model, warnings, debrief }, meanings) {
  byId("working").hidden = true;
  byId("lost").hidden = !lost;
  if (!parameters.length) {
    byId("verdict").textContent = "No estimates";
    byId("lost").textContent = `All ${trials} of your trials were lost, so there is nothing to estimate from.`;
    return;
  }
  byId("verdict").textContent = "Your estimates";
  byId("lost").textContent = `${lost} of your ${trials} trials ${lost === 1 ? "was" : "were"} lost. These estimates rest on the other ${trials - lost}.`;
  byId("unlike").hidden = !unlike_model;
  const unsettled = debrief?.unsettled ?? [];
  const rows = parameters.map((it) => estimateRow(it, meanings[it.parameter], unsettled.includes(it.parameter)));
  const heading = element("tr", ...["", "Estimate", "90% interval"].map((text) => element("th", text)));
  byId("estimates").append(heading, ...rows.sort((a, b) => a.classList.length - b.classList.length));
  if (unsettled.length) {
    byId("unsettled").textContent = `Your trials did not pin down the ${unsettled.length === 1 ? "number" : "numbers"} in grey. There, the estimate owes more to what we assume of people in general than to what you did.`;
    byId("unsettled").hidden = false;
  }
  byId("cautions").append(...warnings.map((warning) => element("li", warning)));
  byId("more").hidden = !warnings.length;
}

// `trial(session)` shows one trial and tells it, and `meanings` explains each parameter.
// Returns the estimates, or nothing if the session failed.
async function demonstrate(trial, meanings) {
  try {
    Cogfit.ignoreRepeats();
    const session = await Cogfit.join({
      name: new URLSearchParams(location.search).get("name"),
      begin: welcome,
      idleSeconds: IDLE_SECONDS,
      onWait: (waiting, reason) => trouble(waiting ? `${reason} This page is trying again. Keep it open.` : ""),
      onGiveUp: (error) => Cogfit.ask(error.message, ["Try again"]),
    });
    showSection("task");
    while (!session.done) {
      byId("progress").textContent = `Trial ${session.trial} of ${session.trials}`;
      await trial(session);
    }
    showSection("results");
    byId("again").onclick = () => session.leave();
    // The last trial's double click must not land on this button.
    setTimeout(() => (byId("again").disabled = false), Cogfit.DOUBLE_CLICK_MS);
    const found = await session.estimate();
    showEstimates(found, meanings);
    return found;
  } catch (error) {
    byId("working").hidden = true;
    trouble(`${error.message} Reload the page to go on from where you were.`);
    return undefined;
  }
}
