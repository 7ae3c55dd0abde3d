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

function showEstimates({ trials, lost, parameters, unlike_model, warnings }, meanings) {
  const row = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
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
  byId("estimates").append(row("th", ["", "Estimate", "90% interval"]));
  for (const { parameter, median, low, high, unit } of parameters) {
    byId("estimates").append(row("td", [meanings[parameter], `${rounded(median)} ${unit}`, `${rounded(low)} to ${rounded(high)}`]));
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
