// Offers are rounded to whole numbers, and the server is told what was really shown.
"use strict";

async function choose(session) {
  const shown = Object.fromEntries(Object.entries(session.design).map(([name, value]) => [name, Math.round(value)]));
  const days = `${shown.delay.toLocaleString("en")} ${shown.delay === 1 ? "day" : "days"}`;
  // Each question has new buttons and starts with the focus on its heading. Otherwise the last choice would stay
  // marked, and one more press of Enter would repeat it.
  const now = Object.assign(element("button", `$${shown.amount_now} today`), { id: "now", disabled: true });
  const later = Object.assign(element("button", `$${shown.amount_later} in ${days}`), { id: "later", disabled: true });
  const buttons = [now, later];
  byId("offers").replaceChildren(now, later);
  byId("question").focus();
  await new Promise((wake) => setTimeout(wake, Cogfit.DOUBLE_CLICK_MS));
  buttons.forEach((button) => (button.disabled = false));
  const waited = await new Promise((done) => buttons.forEach((button, code) => (button.onclick = () => done(code))));
  buttons.forEach((button) => (button.disabled = true));
  buttons[waited].className = "chosen";
  await session.tell({ waited }, shown);
}

demonstrate(choose, { k: "Discount rate", sensitivity: "Consistency, in log odds for each dollar" }).then((found) => {
  const k = found?.parameters.find(({ parameter }) => parameter === "k");
  if (!k || found.unlike_model) return;
  const [middle, least, most] = [k.median, k.high, k.low].map((rate) => rounded(1 / rate));
  byId("meaning").textContent = `For you, money loses half of its worth after about ${middle} days (${least} to ${most}).`;
});
