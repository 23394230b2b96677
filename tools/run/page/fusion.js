// One layer's graph twice: a box for each op, and then a box for each launch.
"use strict";

// Of the graphs' monospaced font.
const LetterWidth = 6.7;
const LineHeight = 15;
const BoxPadding = 4;
const LineLetters = 44;
const Hues = 8;

/**
 * @typedef {Box & {lines: string[], classes: string, kernel?: string, hint?: string}} Label
 * @param {string[]} lines
 * @param {Box[]} inputs
 * @param {{classes: string, kernel?: string, hint?: string}} looks
 * @returns {Label}
 */
function labelled(lines, inputs, looks) {
  const width = LetterWidth * largest(lines.map((line) => line.length)) + 4 * BoxPadding;
  const height = LineHeight * lines.length + 2 * BoxPadding;
  return { lines, inputs: [...new Set(inputs)], width, height, x: 0, y: 0, ...looks };
}

/** @param {string[]} words */
function wrapped(words) {
  /** @type {string[]} */
  const lines = [];
  for (const word of words) {
    const last = lines.length - 1;
    if (last >= 0 && lines[last].length + word.length < LineLetters) lines[last] += `, ${word}`;
    else lines.push(word);
  }
  return lines;
}

/**
 * A box for each group of ops, after one for all that comes from outside the layer.
 * @template {{ops: Op[]}} Group
 * @param {Group[]} groups Each after those that it reads.
 * @param {(group: Group, inputs: Box[]) => Label} draw
 */
function graphOf(groups, draw) {
  const outside = labelled(["input"], [], { classes: "outside" });
  /** @type {Map<number, Label>} */
  const boxOfOp = new Map();
  const boxes = groups.map((group) => {
    const own = group.ops.map((op) => op.id);
    const read = group.ops.flatMap((op) => op.inputs).filter((id) => !own.includes(id));
    const box = draw(group, read.map((id) => boxOfOp.get(id) ?? outside));
    for (const id of own) if (!boxOfOp.has(id)) boxOfOp.set(id, box);
    return box;
  });
  return boxes.some((box) => box.inputs.includes(outside)) ? [outside, ...boxes] : boxes;
}

/** @param {Edge} edge */
function edgePath({ from, to, through }) {
  let [x, y] = [from.x, from.y + from.height];
  let path = `M ${x} ${y}`;
  for (const box of [...through, to]) {
    const middle = (y + box.y) / 2;
    path += ` C ${x} ${middle} ${box.x} ${middle} ${box.x} ${box.y}`;
    [x, y] = [box.x, box.y + box.height];
    if (box !== to) path += ` V ${y}`;
  }
  return svg("path", { d: path });
}

/** @param {Label} box */
function boxShape({ lines, x, y, width, height, classes, kernel, hint }) {
  const texts = lines.map((line, index) =>
    svg("text", { x, y: y + BoxPadding + LineHeight * (index + 0.5) }, line),
  );
  const frame = svg("rect", { x: x - width / 2, y, width, height, rx: 5 });
  return opening(kernel, svg("g", { class: classes }, svg("title", {}, hint ?? ""), frame, ...texts));
}

/**
 * @param {string} figureId
 * @param {string} caption
 * @param {Label[]} boxes
 */
function drawGraph(figureId, caption, boxes) {
  const { edges, left, width, height } = layOut(boxes);
  const drawing = part(`${figureId} svg`);
  const size = { width: width + 4, height: height + 4 }; // With room for the frames' lines.
  filled(drawing, { viewBox: `${left - 2} -2 ${size.width} ${size.height}`, ...size }, []);
  drawing.replaceChildren(...edges.map(edgePath), ...boxes.map(boxShape));
  part(`${figureId} figcaption`).textContent = caption;
}

/** @param {Layer} layer */
function showLayer(layer) {
  const launches = layer.launches.map((launch, index) => ({ ...launch, hue: `hue${index % Hues}` }));
  // A view that several kernels repeat is one op.
  const ops = launches
    .flatMap(({ ops, kernel, hue }) => ops.map((op) => ({ ops: [op], op, kernel, hue })))
    .filter(({ op }, index, all) => all.findIndex((other) => other.op.id === op.id) === index)
    .sort((one, other) => one.op.id - other.op.id);

  const before = graphOf(ops, ({ op, kernel, hue }, inputs) =>
    labelled([titleOf(op)], inputs, {
      classes: op.role === "anchor" ? `${hue} titled` : hue,
      kernel,
      hint: [`${op.role} of ${kernel}`, ...op.sources].join("\n"),
    }),
  );
  const after = graphOf(launches, ({ ops, kernel, hue }, inputs) =>
    labelled([kernel, ...wrapped(ops.map(titleOf))], inputs, { classes: `${hue} titled`, kernel }),
  );
  drawGraph("#before", `${counted(ops.length, "op")}, coloured by their kernels`, before);
  drawGraph("#after", counted(launches.length, "kernel"), after);
}

function showLayers() {
  const choice = /** @type {HTMLSelectElement} */ (part("#layer"));
  const { layers } = profile;
  part("#no-layers").hidden = layers.length > 0;
  choice.hidden = part("#fusion .sides").hidden = !layers.length;
  if (!layers.length) return;
  for (const { name, count } of layers)
    choice.append(html("option", {}, count > 1 ? `${name} and ${count - 1} like it` : name));
  const weights = layers.map((layer) => layer.count * layer.launches.length);
  choice.selectedIndex = weights.indexOf(largest(weights));
  choice.addEventListener("change", () => showLayer(layers[choice.selectedIndex]));
  showLayer(layers[choice.selectedIndex]);
}

showLayers();
