// Lengths are in CSS pixels, and a click is measured from the target's centre, along and across the movement.
"use strict";

const INTERRUPTIONS = ["blur", "visibilitychange", "resize", "cogfit-idle"];
const SHORTEST = 120; // The model's shortest distance, at which its widest target is still clear of the dot.

const MEANINGS = {
  intercept: { name: "Time to react and click", words: "What any target takes you, however easy." },
  slope: { name: "Time for precision", words: "What it adds when a target is twice as far or half as wide, which is one bit." },
  miss_cost: { name: "Dislike of missing", words: "You aim as carefully as if each miss lost you this much time." },
  tremor: { name: "Tremor", words: "The scatter of your clicks that no care removes." },
  undershoot: { name: "Stopping short", words: "How far before the middle of a big, near target you click. 0 is the middle, and 0.7 is the near edge." },
  across_ratio: { name: "Sideways scatter", words: "Your scatter across the movement, as a share of that along it.", percent: true },
  time_noise: { name: "Unevenness of pace", words: "How much your time varies for the same target.", percent: true },
  pause: { name: "Pauses", words: "How often you hesitate, and take about twice as long.", percent: true },
  slip: { name: "Slips", words: "How often a click goes far astray.", percent: true },
};

// Returns the pointer's place once it has pressed the dot and rested on it. Without the rest, the second half of a
// double click would count as a miss.
function restOn(dot) {
  return new Promise((done) => {
    let timer, place;
    const cancel = () => {
      clearTimeout(timer);
      dot.classList.remove("pressed");
    };
    const finish = () => {
      cancel();
      // The page is hidden while it asks who is there.
      if (getComputedStyle(dot).visibility === "visible") done(place);
    };
    dot.onpointermove = (event) => (place = event);
    // A finger leaves the screen after every tap.
    dot.onpointerleave = (event) => event.pointerType === "mouse" && cancel();
    dot.onpointerdown = (event) => {
      if (event.button !== 0) return;
      cancel();
      place = event;
      dot.classList.add("pressed");
      timer = setTimeout(finish, Cogfit.DOUBLE_CLICK_MS);
    };
  });
}

// Returns the first press after this moment, wherever it lands, or null if the trial is interrupted before it.
function pressAfter(moment) {
  return new Promise((done) => {
    const finish = (press) => {
      byId("arena").onpointerdown = null;
      INTERRUPTIONS.forEach((type) => removeEventListener(type, interrupt));
      done(press);
    };
    const interrupt = () => finish(null);
    INTERRUPTIONS.forEach((type) => addEventListener(type, interrupt));
    byId("arena").onpointerdown = (event) => event.button === 0 && event.timeStamp > moment && finish(event);
  });
}

// Returns a random direction in which the whole target is in the window, and its distance, which is shortened if
// there is no such direction.
function placeFor({ distance, width }, { clientX, clientY }) {
  const room = (start, size, step) => ((step > 0 ? size - start : start) - width / 2 - 2) / Math.abs(step);
  const directions = Array.from({ length: 360 }, (_, degrees) => {
    const [cos, sin] = [Math.cos((degrees * Math.PI) / 180), Math.sin((degrees * Math.PI) / 180)];
    return { degrees, cos, sin, reach: Math.min(room(clientX, innerWidth, cos), room(clientY, innerHeight, sin)) };
  });
  // A little under the longest reach, so that every corner has its chance.
  const reach = Math.min(distance, Math.floor(0.95 * Math.max(...directions.map((direction) => direction.reach))));
  const open = directions.filter((direction) => direction.reach >= reach);
  return { ...open[Math.floor(open.length * Math.random())], distance: Math.max(reach, SHORTEST) };
}

async function point(session) {
  const [start, target] = [byId("start"), byId("target")];
  // The second half of a double click on the last target must not start this trial.
  await new Promise((wake) => setTimeout(wake, Cogfit.DOUBLE_CLICK_MS));
  start.hidden = false;
  const from = await restOn(start);
  start.hidden = byId("interrupted").hidden = byId("missed").hidden = true;
  const { width } = session.design;
  const { distance, degrees, cos, sin } = placeFor(session.design, from);
  const [x, y] = [from.clientX + distance * cos, from.clientY + distance * sin];
  Object.assign(target.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${width}px` });
  const context = {
    screen_width: screen.width,
    screen_height: screen.height,
    window_width: innerWidth,
    window_height: innerHeight,
    pixel_ratio: devicePixelRatio,
    pointer: from.pointerType,
    direction: degrees,
  };
  target.hidden = false;
  const shownAt = performance.now();
  const press = await pressAfter(shownAt);
  target.hidden = true;
  if (!press) {
    byId("interrupted").hidden = false;
    await session.tell(null, { distance }, context);
    return;
  }
  const [dx, dy] = [press.clientX - x, press.clientY - y];
  byId("missed").hidden = Math.hypot(dx, dy) < width / 2;
  const outcome = { time: press.timeStamp - shownAt, along: dx * cos + dy * sin, across: dy * cos - dx * sin };
  await session.tell(outcome, { distance }, context);
}

function showButton({ width, low, high, distance, hit_rate, narrowest, widest }) {
  const often = `${Math.round(100 * hit_rate)}% of the time, from ${distance} pixels away`;
  const size = (pixels) => (pixels === null ? `over ${widest}` : pixels > narrowest ? pixels : `${narrowest} or fewer`);
  byId("advice").textContent =
    width === null
      ? `At the pace that you chose, these trials do not show a button of up to ${widest} pixels that you would hit ${often}.`
      : `The smallest round button that we expect you to hit ${often}, is ${size(width)} pixels wide.`;
  const verdict = high === null || high > 4 * low ? "Your trials did not pin this size down." : "That is an estimate.";
  const range = `What you need is probably from ${size(low)} to ${size(high)} pixels (a 90% interval).`;
  byId("doubt").textContent = size(low) === size(high) ? "" : `${verdict} ${range}`;
  byId("sample").hidden = width === null;
  Object.assign(byId("sample").style, { width: `${width}px`, height: `${width}px` });
  byId("button").hidden = false;
}

demonstrate(point, MEANINGS).then((found) => {
  if (found?.debrief && !found.unlike_model) showButton(found.debrief.button);
});
