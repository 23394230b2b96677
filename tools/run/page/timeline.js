// All the launches in a strip, and some of them row by row.
"use strict";

const RowsShown = 14;

/**
 * Kernels overlap, so as in the table each is charged from its predecessor's end, if that is later
 * than its start.
 * @typedef {Run & {charged: number}} ChargedRun
 */
const runs = [...profile.timeline]
  .sort((one, other) => one.end - other.end)
  .map((run, index, all) => ({ ...run, charged: Math.max(run.start, all[index - 1]?.end ?? 0) }));
const timelineLength = runs[runs.length - 1].end;
const shownSpan = svg("rect", { class: "shown", y: 0, height: 1 });

/** @param {Run} run */
const kernelOfRun = (run) => profile.kernels[run.stage].kernel;

/** @param {number} first */
function showRuns(first) {
  const shown = runs.slice(first, first + RowsShown);
  const from = Math.min(...shown.map((run) => run.start));
  const to = shown[shown.length - 1].end;
  const place = (/** @type {number} */ time) => (time - from) / (to - from);
  const rows = shown.map((run) => {
    const row = html(
      "tr",
      { class: rankClass(kernelOfRun(run)) },
      html("td", { class: "name" }, profile.kernels[run.stage].name),
      chartCell([
        { kind: "early", from: place(run.start), to: place(run.charged) },
        { kind: "charged", from: place(run.charged), to: place(run.end) },
      ]),
      numberCell(shortDuration(run.end - run.charged)),
      html("td", { class: "aside scope" }, run.scope),
      numberCell(`at ${duration(run.charged)}`),
    );
    return opening(kernelOfRun(run), row);
  });
  part("#timeline tbody").replaceChildren(...rows);
  filled(shownSpan, { x: shown[0].charged, width: to - shown[0].charged }, []);
}

function showTimeline() {
  const overview = part("#overview");
  overview.setAttribute("viewBox", `0 0 ${timelineLength} 1`);
  for (const run of runs) {
    const box = { x: run.charged, width: run.end - run.charged, y: 0.15, height: 0.7 };
    overview.append(svg("rect", { class: rankClass(kernelOfRun(run)), ...box }));
  }
  overview.append(shownSpan);

  const scroll = /** @type {HTMLInputElement} */ (part("#scroll"));
  scroll.max = String(Math.max(0, runs.length - RowsShown));
  /** @param {number} time */
  const centreOn = (time) => {
    scroll.valueAsNumber = runs.filter((run) => run.end < time).length - RowsShown / 2;
    showRuns(scroll.valueAsNumber); // The control has kept it within range.
  };
  scroll.addEventListener("input", () => showRuns(scroll.valueAsNumber));
  overview.addEventListener("click", (event) => {
    const { left, width } = overview.getBoundingClientRect();
    centreOn((timelineLength * (event.clientX - left)) / width);
  });
  centreOn(timelineLength / 2);
}

showTimeline();
