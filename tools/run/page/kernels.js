// The top of the page: the whole against its floor, the worst kernels, and a row for each kernel.
"use strict";

function showHeadline() {
  const { model, device, subject, batch } = profile;
  const prompt = counted(profile.prompt_tokens, "token");
  const rows = subject === "prompt" ? prompt : `${counted(batch, "sequence")}, after ${prompt}`;
  document.title = `${model}: profile`;
  part("#setting").append(html("strong", {}, model), ` · ${device} · ${rows}`);
  const whole = subject === "prompt" ? "The prompt" : batch > 1 ? "A step" : "A token";
  const toWin = sum(profile.floors.map(timeToWin));
  part("#headline").textContent =
    `${whole} takes ${duration(wholeTime)}, of which ${duration(toWin)} is above its kernels’ floors`;
  part("#peaks").textContent =
    `A floor is the time of a kernel’s bytes at ${scaled(profile.bandwidth_bytes_s, "B/s")} or of ` +
    `its arithmetic at ${scaled(profile.peak_flops_s, "FLOP/s")}, whichever is longer. Both peaks ` +
    `were measured in this run. Gaps between kernels take ${duration(profile.gap_microseconds)}. ` +
    `Unprofiled, the whole takes ${duration(profile.unprofiled_microseconds)}.`;
}

/** @param {Kernel} kernel */
function anchorsLine(kernel) {
  const text = anchorsOf(kernel.name);
  return html("p", { class: "anchors", title: text }, text);
}

/**
 * @param {Kernel} kernel
 * @param {number} rank
 */
function card(kernel, rank) {
  const share = `${percent(timeToWin(kernel) / wholeTime)} of the ${profile.subject}`;
  const launches =
    `${counted(kernel.count, "launch", "launches")} of ` +
    `${shortDuration(kernel.microseconds / kernel.count)}, against a floor of ` +
    shortDuration(kernel.floor_microseconds / kernel.count);
  return opening(
    kernel.name,
    html(
      "article",
      { class: rankClass(kernel.name) },
      html("h3", { class: "name" }, html("span", { class: "rank" }, String(rank + 1)), kernel.name),
      anchorsLine(kernel),
      html("p", {}, html("strong", {}, duration(timeToWin(kernel))), ` to win, ${share}`),
      html("p", { class: "aside" }, launches),
    ),
  );
}

/** @param {Kernel} kernel */
function limitOf(kernel) {
  if (!kernel.floor_microseconds) return "";
  return kernel.arithmetic_microseconds > kernel.memory_microseconds ? "arithmetic" : "bytes";
}

function showKernels() {
  const longest = largest(profile.floors.map((kernel) => kernel.microseconds));
  const rows = profile.floors.map((kernel) => {
    // What could be won comes first, so that those bars share their left end.
    const toWin = timeToWin(kernel) / longest;
    const row = html(
      "tr",
      { class: rankClass(kernel.name) },
      html("td", { class: "name" }, kernel.name),
      html("td", {}, anchorsLine(kernel)),
      chartCell([
        { kind: "above", from: 0, to: toWin },
        { kind: "floor", from: toWin, to: kernel.microseconds / longest },
      ]),
      html("td", { class: "number lead" }, duration(timeToWin(kernel))),
      numberCell(duration(kernel.microseconds)),
      numberCell(duration(kernel.floor_microseconds)),
      html("td", { class: "aside" }, limitOf(kernel)),
      numberCell(String(kernel.count)),
      numberCell(shortDuration(kernel.microseconds / kernel.count)),
    );
    return opening(kernel.name, row);
  });
  part("#kernels tbody").append(...rows);
}

showHeadline();
part("#worst").append(...worstKernels.map(card));
showKernels();
