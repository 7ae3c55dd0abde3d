// Offers are rounded to whole numbers, and the server is told what was really shown.
"use strict";

async function choose(session) {
  const shown = Object.fromEntries(Object.entries(session.design).map(([name, it]) => [name, Math.round(it)]));
  const buttons = [byId("now"), byId("later")];
  buttons[0].textContent = `$${shown.amount_now} today`;
  buttons[1].textContent = `$${shown.amount_later} in ${shown.delay.toLocaleString("en")} day${shown.delay === 1 ? "" : "s"}`;
  // A double click must not answer the next question too.
  await new Promise((wake) => setTimeout(wake, 300));
  buttons.forEach((it) => (it.disabled = false));
  const waited = await new Promise((done) => buttons.forEach((it, code) => (it.onclick = () => done(code))));
  buttons.forEach((it) => (it.disabled = true));
  await session.tell({ waited }, shown);
}

demonstrate(choose, { k: "Discount rate", sensitivity: "Consistency, in log odds for each dollar" }).then((found) => {
  const k = found?.parameters.find((it) => it.parameter === "k");
  if (!k || found.unlike_model) return;
  const [middle, least, most] = [k.median, k.high, k.low].map((rate) => rounded(1 / rate));
  byId("meaning").textContent = `For you, money loses half of its worth after about ${middle} days (${least} to ${most}).`;
});
