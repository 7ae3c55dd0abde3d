// The token comes after the # of the address, which a browser sends to no server.
"use strict";

const [WIDTH, HEIGHT] = [140, 44];
if (location.hash) sessionStorage.setItem("cogfit experimenter", location.hash.slice(1));
history.replaceState(null, "", location.pathname);
let skip = 0;

async function get(path) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("cogfit experimenter")}` };
  const reply = await fetch(`../../api/${path}`, { headers });
  if (!reply.ok) throw new Error((await reply.json()).error);
  return reply;
}

function band(course, trials) {
  const shape = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
    return made;
  };
  const [least, most] = [Math.min(...course.flat()), Math.max(...course.flat())];
  const scale = least > 0 && course[0][2] > 50 * course[0][0] ? Math.log : (it) => it;
  const height = (value) => HEIGHT - 1 - ((HEIGHT - 2) * (scale(value) - scale(least))) / (scale(most) - scale(least) || 1);
  const line = (which) => course.map((row, trial) => `${(WIDTH * trial) / trials},${height(row[which])}`);
  const picture = shape("svg", { width: WIDTH, height: HEIGHT, role: "img", "aria-label": "The posterior after each trial" });
  picture.append(shape("polygon", { points: [...line(0), ...line(2).reverse()].join(" ") }), shape("polyline", { points: line(1).join(" ") }));
  const [low, median, high] = course.at(-1).map(rounded);
  return element("td", picture, element("small", `${median} (${low} to ${high})`));
}

function row(person, trials) {
  const idle = person.idle_seconds;
  const state = person.done ? "finished" : idle < 300 ? "running" : `idle for ${Math.round(idle / 60)} min`;
  const name = Object.assign(element("td", person.name), { className: "name" });
  const progress = Object.assign(element("progress"), { max: trials, value: person.answered });
  return element(
    "tr", element("td", person.participant), name, element("td", state),
    element("td", progress, element("br"), element("small", `${person.answered} of ${trials}`)),
    ...Object.values(person.course).map((course) => band(course, trials)),
  );
}

async function refresh() {
  try {
    const study = await (await get(`participants?skip=${skip}`)).json();
    byId("title").textContent = `Participants of ${study.model}`;
    byId("totals").textContent = `${study.enrolled} enrolled, ${study.running} running, ${study.finished} finished. Policy: ${study.policy}.`;
    const parameters = Object.keys(study.participants[0]?.course ?? {}).map((it) => (study.units[it] ? `${it} (${study.units[it]})` : it));
    const head = element("tr", ...["Number", "Name", "State", "Trials", ...parameters].map((it) => element("th", it)));
    byId("people").replaceChildren(head, ...study.participants.map((person) => row(person, study.trials)));
    for (const [id, to] of [["newer", skip - study.page], ["older", skip + study.page]]) {
      byId(id).disabled = to < 0 || to >= study.enrolled;
      byId(id).onclick = () => ((skip = to), refresh());
    }
    trouble("");
  } catch (error) {
    trouble(error instanceof TypeError ? "The server does not answer." : error.message);
  }
}

byId("export").onclick = async () => {
  try {
    const href = URL.createObjectURL(await (await get("export")).blob());
    Object.assign(element("a"), { href, download: "trials.csv" }).click();
  } catch (error) {
    trouble(error.message);
  }
};

(async function follow() {
  await refresh();
  setTimeout(follow, 2000);
})();
