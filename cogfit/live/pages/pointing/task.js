// Lengths are in half screens, and a landing point is measured from the target's centre, along and across the movement.
"use strict";

const pressed = (target, wanted = () => true) =>
  new Promise((done) => {
    target.onpointerdown = (event) => {
      if (event.button !== 0 || !wanted(event)) return;
      event.stopPropagation();
      target.onpointerdown = null;
      done(event);
    };
  });

async function point(session) {
  const [start, target] = [byId("start"), byId("target")];
  start.hidden = false;
  const from = await pressed(start);
  start.hidden = true;
  // A little under half the window, so that the farthest and widest target fits in any direction.
  const unit = 0.45 * Math.min(innerWidth, innerHeight);
  const { distance, width } = session.design;
  const angle = 2 * Math.PI * Math.random();
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const [x, y] = [from.clientX + unit * distance * cos, from.clientY + unit * distance * sin];
  Object.assign(target.style, { left: `${x}px`, top: `${y}px`, width: `${unit * width}px`, height: `${unit * width}px` });
  target.hidden = false;
  let interrupted = false;
  onblur = () => (interrupted = true);
  const hit = await pressed(byId("arena"), (it) => Math.hypot(it.clientX - x, it.clientY - y) < (unit * width) / 2);
  target.hidden = true;
  const [dx, dy] = [(hit.clientX - x) / unit, (hit.clientY - y) / unit];
  const outcome = { time: hit.timeStamp - from.timeStamp, along: dx * cos + dy * sin, across: dy * cos - dx * sin };
  await session.tell(interrupted ? null : outcome);
}

demonstrate(point, {
  motor_noise: "Scatter of a movement, as a share of its length",
  perceptual_noise: "Error in seeing the target, as a share of its distance",
  intercept: "Time for any movement, however short",
  slope: "Further time for its length",
});
