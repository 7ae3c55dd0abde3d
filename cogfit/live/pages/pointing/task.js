// Lengths are in half screens, and a landing point is measured from the target's centre, along and across the movement.
"use strict";

const INTERRUPTIONS = ["blur", "visibilitychange", "resize", "cogfit-idle"];

// Returns the pointer's place once it has pressed the dot and rested on it. A target may cover the dot, so without
// the rest, the second half of a double click would hit it.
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

// Returns the first press within a disc, or null if the trial is interrupted before it.
function hitOn(x, y, radius) {
  return new Promise((done) => {
    const finish = (hit) => {
      byId("arena").onpointerdown = null;
      INTERRUPTIONS.forEach((type) => removeEventListener(type, interrupt));
      done(hit);
    };
    const interrupt = () => finish(null);
    INTERRUPTIONS.forEach((type) => addEventListener(type, interrupt));
    byId("arena").onpointerdown = (event) => {
      if (event.button === 0 && Math.hypot(event.clientX - x, event.clientY - y) < radius) finish(event);
    };
  });
}

async function point(session) {
  const [start, target] = [byId("start"), byId("target")];
  // The second half of a double click on the last target must not start this trial.
  await new Promise((wake) => setTimeout(wake, Cogfit.DOUBLE_CLICK_MS));
  start.hidden = false;
  const from = await restOn(start);
  start.hidden = true;
  byId("interrupted").hidden = true;
  // A little under half the window, so that the farthest and widest target fits in any direction.
  const unit = 0.45 * Math.min(innerWidth, innerHeight);
  const { distance, width } = session.design;
  const angle = 2 * Math.PI * Math.random();
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const [x, y] = [from.clientX + unit * distance * cos, from.clientY + unit * distance * sin];
  Object.assign(target.style, { left: `${x}px`, top: `${y}px`, width: `${unit * width}px`, height: `${unit * width}px` });
  target.hidden = false;
  const shownAt = performance.now();
  const hit = await hitOn(x, y, (unit * width) / 2);
  target.hidden = true;
  if (!hit) {
    byId("interrupted").hidden = false;
    await session.tell(null);
    return;
  }
  const [dx, dy] = [(hit.clientX - x) / unit, (hit.clientY - y) / unit];
  await session.tell({ time: hit.timeStamp - shownAt, along: dx * cos + dy * sin, across: dy * cos - dx * sin });
}

demonstrate(point, {
  motor_noise: "Scatter of a movement, as a share of its length",
  perceptual_noise: "Error in seeing the target, as a share of its distance",
  intercept: "Time for any movement, however short",
  slope: "Further time for its length",
});
