// The token comes after the # of the address, which a browser sends to no server.
"use strict";

const [WIDTH, HEIGHT] = [140, 44];
const TOKEN = "cogfit experimenter";
let skip = 0;
let latestTurn = 0;

// Returns a successful reply. An error has the `status` of the reply, if there was one.
async function get(path) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem(TOKEN) ?? "")}` };
  const reply = await fetch(`../../api/${path}`, { headers }).catch(() => {
    throw new Error("The server does not answer, so this page may be out of date.");
  });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({}));
  const message = reply.status === 401 ? "This needs the experimenter's token, which cogfit serve prints when it starts." : error;
  throw Object.assign(new Error(message ?? `The server answered ${reply.status}.`), { status: reply.status });
}

function band(course, trials) {
  const shape = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
    return made;
  };
  // A model's probability is one number, and has no interval.
  const isProbability = course.every(([low, , high]) => low === high && low >= 0 && low <= 1);
  const [least, most] = isProbability ? [0, 1] : [Math.min(...course.flat()), Math.max(...course.flat())];
  const scale = least > 0 && course[0][2] > 50 * course[0][0] ? Math.log : (value) => value;
  const height = (value) => HEIGHT - 1 - ((HEIGHT - 2) * (scale(value) - scale(least))) / (scale(most) - scale(least) || 1);
  const line = (which) => course.map((row, trial) => `${(WIDTH * trial) / trials},${height(row[which])}`);
  const picture = shape("svg", { width: WIDTH, height: HEIGHT, role: "img", "aria-label": "The posterior after each trial" });
  picture.append(shape("polygon", { points: [...line(0), ...line(2).reverse()].join(" ") }), shape("polyline", { points: line(1).join(" ") }));
  const [low, median, high] = course[course.length - 1].map(rounded);
  return element("td", picture, element("small", isProbability ? `${median}` : `${median} (${low} to ${high})`));
}

function row(person, trials) {
  const idle = person.idle_seconds;
  const state = person.done ? "finished" : idle < 300 ? "running" : `idle for ${Math.round(idle / 60)} min`;
  const name = Object.assign(element("td", person.name), { className: "name" });
  const status = element("td", state);
  if (person.flag) status.append(element("br"), Object.assign(element("strong", "may be guessing"), { title: person.flag.message }));
  const progress = Object.assign(element("progress"), { max: trials, value: person.answered });
  const count = `${person.answered} of ${trials}${person.lost ? `, ${person.lost} lost` : ""}`;
  // Without an outcome, a band would show only the prior.
  const estimate = (course) => (person.answered > person.lost ? band(course, trials) : element("td", "no data"));
  return element(
    "tr", element("td", person.participant), name, status,
    element("td", progress, element("br"), element("small", count)),
    ...Object.values(person.course).map(estimate),
  );
}

async function refresh() {
  const turn = ++latestTurn;
  try {
    const study = await (await get(`participants?skip=${skip}`)).json();
    // A reply that was overtaken is for an earlier token or page.
    if (turn !== latestTurn) return;
    showStudy(study);
    trouble("");
  } catch (error) {
    if (turn !== latestTurn) return;
    if (error.status === 401) showNoStudy();
    trouble(error.message);
  }
}

function showStudy(study) {
  byId("title").textContent = `Participants of ${study.model}`;
  byId("totals").textContent = `${study.enrolled} enrolled, ${study.running} running, ${study.finished} finished. Policy: ${study.policy}.`;
  const withUnit = (name) => (study.units[name] ? `${name} (${study.units[name]})` : name);
  const parameters = Object.keys(study.participants[0]?.course ?? {}).map(withUnit);
  const head = element("tr", ...["Number", "Name", "State", "Trials", ...parameters].map((title) => element("th", title)));
  byId("people").replaceChildren(head, ...study.participants.map((person) => row(person, study.trials)));
  for (const [id, to] of [["newer", skip - study.page], ["older", skip + study.page]]) {
    byId(id).disabled = to < 0 || to >= study.enrolled;
    byId(id).onclick = () => {
      skip = to;
      refresh();
    };
  }
  byId("study").hidden = false;
  byId("entry").hidden = true;
}

function showNoStudy() {
  byId("title").textContent = "Participants";
  byId("people").replaceChildren();
  byId("study").hidden = true;
  byId("entry").hidden = false;
}

// `text` is a token, or an address that ends in one.
function useToken(text) {
  sessionStorage.setItem(TOKEN, text.split("#").pop().trim());
  skip = 0;
}

function takeTokenFromAddress() {
  if (location.hash) useToken(location.hash);
  history.replaceState(null, "", location.pathname);
}

// Pasting the address into a tab that shows this page changes only the part after the #, and loads nothing.
addEventListener("hashchange", () => {
  takeTokenFromAddress();
  refresh();
});

byId("entry").onsubmit = (event) => {
  event.preventDefault();
  useToken(byId("token").value);
  byId("token").value = "";
  refresh();
};

byId("export").onclick = async () => {
  byId("failed").hidden = true;
  try {
    const href = URL.createObjectURL(await (await get("export")).blob());
    Object.assign(element("a"), { href, download: "trials.csv" }).click();
  } catch (error) {
    byId("failed").textContent = `Nothing was downloaded. ${error.message}`;
    byId("failed").hidden = false;
  }
};

async function follow() {
  await refresh();
  setTimeout(follow, 2000);
}

takeTokenFromAddress();
follow();
