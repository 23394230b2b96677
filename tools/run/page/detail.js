// The sheet that a click on a kernel opens: its figures, ops, IR and source.
"use strict";

const sheet = /** @type {HTMLDialogElement} */ (part("#detail"));
// The sheet's contents cover it, so only a click on the backdrop has it as the target.
sheet.addEventListener("click", (event) => event.target === sheet && sheet.close());

/** @param {string} text */
function listing(text) {
  const lines = text.trimEnd().split("\n");
  const drawn = lines.map((line) =>
    html("span", { class: line.trimStart().startsWith("//") ? "comment" : "" }, `${line}\n`),
  );
  return html("pre", {}, ...drawn);
}

/** @param {Code} code */
function opsView({ ops = [], origin = "" }) {
  if (!ops.length) return listing(origin.replaceAll("; ", "\n"));
  const rows = ops.map(({ role, equation, refusals }) =>
    html(
      "tr",
      { class: role === "anchor" ? "anchor" : "" },
      html("th", {}, role),
      html("td", {}, html("code", {}, equation), ...refusals.map((text) => html("p", {}, text))),
    ),
  );
  return html("table", { class: "ops" }, ...rows);
}

/**
 * Each with the title of its tab.
 * @param {Code} code
 */
function viewsOf(code) {
  /** @type {[string, HTMLElement][]} */
  const views = [];
  if (code.ir) views.push(["Ops", opsView(code)], ["Fused IR", listing(code.ir)]);
  const sources = Object.entries(code.sources);
  for (const [name, source] of sources)
    views.push([sources.length > 1 ? `Source of ${name}` : "Source", listing(source)]);
  return views;
}

/** @param {[string, HTMLElement][]} views */
function showTabs(views) {
  const tabs = views.map(([title, view]) => {
    const tab = html("button", {}, title);
    tab.addEventListener("click", () => {
      for (const other of tabs) other.setAttribute("aria-pressed", String(other === tab));
      part("#view").replaceChildren(view);
      part("#view").scrollTo(0, 0);
    });
    return tab;
  });
  part("#tabs").replaceChildren(...tabs);
  part("#view").replaceChildren();
  tabs[0]?.click();
}

/**
 * @param {Kernel} kernel
 * @param {Stage[]} stages
 */
function showFacts(kernel, stages) {
  /** @type {(amount: number, unit: string, floor: number) => string} */
  const cost = (amount, unit, floor) =>
    `${scaled(amount / kernel.count, unit)} each, ` +
    `at ${scaled((1e6 * amount) / kernel.microseconds || 0, `${unit}/s`)}; ` +
    `${shortDuration(floor / kernel.count)} at the peak`;
  const tiles = Object.entries(stages[0].tiles).map(([name, value]) => `${name} = ${value}`);
  const facts = {
    Time:
      `${kernel.count} × ${shortDuration(kernel.microseconds / kernel.count)}, ` +
      `${percent(kernel.microseconds / wholeTime)} of the ${profile.subject}`,
    Bytes: cost(kernel.bytes, "B", kernel.memory_microseconds),
    Arithmetic: cost(kernel.flops, "FLOP", kernel.arithmetic_microseconds),
    [profile.subject === "token" ? "Tiles" : "Decode’s tiles"]: tiles.join(", ") || "none",
  };
  part("#facts").replaceChildren(
    ...Object.entries(facts).flatMap(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]),
  );
}

/** @param {Stage} stage */
function phaseRow({ name, microseconds, resources }) {
  const figures = resources && [
    // The assembler counts registers, and an emulator has none.
    resources.registers ? String(resources.registers) : "–",
    scaled(resources.spill_bytes, "B"),
    scaled(resources.shared_bytes, "B"),
    String(resources.threads),
  ];
  const cells = [shortDuration(microseconds), ...(figures ?? ["–", "–", "–", "–"])];
  return html("tr", {}, html("td", { class: "name" }, name), ...cells.map(numberCell));
}

/** @param {Kernel} kernel */
function showKernel(kernel) {
  const stages = profile.kernels.filter((stage) => stage.kernel === kernel.name);
  part("#detail-name").textContent = kernel.name;
  showFacts(kernel, stages);
  part("#phases tbody").replaceChildren(...stages.map(phaseRow));
  showTabs(Object.hasOwn(profile.code, kernel.name) ? viewsOf(profile.code[kernel.name]) : []);
  sheet.showModal();
}

/**
 * Makes a click on the element, or Enter, open that kernel if it ran.
 * @template {HTMLElement | SVGElement} Opener
 * @param {string | undefined} name
 * @param {Opener} element
 */
function opening(name, element) {
  const kernel = profile.floors.find((each) => each.name === name);
  if (kernel) {
    element.classList.add("opens");
    element.tabIndex = 0;
    element.onclick = () => showKernel(kernel);
    element.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // Or the same press would go on to the sheet's Close.
      showKernel(kernel);
    };
  }
  return element;
}
