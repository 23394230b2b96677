// With --against: each kernel's change beside the noise.
"use strict";

/** @param {Change} change */
const difference = (change) => (change.after_microseconds ?? 0) - (change.before_microseconds ?? 0);

/**
 * @param {Change} change
 * @param {number} reach The time from the chart's middle to either end.
 */
function changeRow(change, reach) {
  const by = difference(change);
  const place = (/** @type {number} */ time) => 0.5 + time / (2 * reach);
  const time = (/** @type {?number} */ time) => numberCell(time === null ? "–" : duration(time));
  const row = html(
    "tr",
    {},
    html("td", { class: "name" }, change.name),
    chartCell([
      { kind: "noise", from: place(-change.noise_microseconds), to: place(change.noise_microseconds) },
      { kind: "faster", from: place(by), to: place(0) },
      { kind: "slower", from: place(0), to: place(by) },
    ]),
    html("td", { class: "number lead" }, (by < 0 ? "−" : "+") + duration(Math.abs(by))),
    numberCell(`±${duration(change.noise_microseconds)}`),
    time(change.before_microseconds),
    time(change.after_microseconds),
    html("td", { class: change.verdict === "within noise" ? "aside" : "" }, change.verdict),
  );
  return opening(profile.kernels.find((stage) => stage.name === change.name)?.kernel, row);
}

/** @param {Change[]} changes */
function showChanges(changes) {
  const reach = largest(changes.flatMap((each) => [Math.abs(difference(each)), each.noise_microseconds]));
  const rows = changes.map((change) => changeRow(change, reach));
  const whole = rows.splice(-1);
  whole[0].classList.add("whole");
  part("#changes tbody").append(...whole, ...rows);
  part("#changes").hidden = false;
}

if (profile.changes) showChanges(profile.changes);
