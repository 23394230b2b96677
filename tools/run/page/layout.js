// Lays a small acyclic graph out in rows, from top to bottom.
"use strict";

/**
 * @typedef {object} Box
 * @property {number} width
 * @property {number} height
 * @property {Box[]} inputs
 * @property {number} x Of its middle.
 * @property {number} y Of its top.
 *
 * @typedef {{from: Box, to: Box, through: Box[]}} Edge
 */

const ColumnGap = 12;
const RowGap = 18;

/**
 * Each box goes as low as its readers let it, which keeps a side branch near its use.
 * @param {Box[]} boxes Each after its inputs.
 */
function rowNumbers(boxes) {
  /** @type {Map<Box, number>} */
  const rows = new Map();
  const rowOf = (/** @type {Box} */ box) => rows.get(box) ?? 0;
  for (const box of boxes) rows.set(box, largest(box.inputs.map((input) => rowOf(input) + 1)));
  for (const box of [...boxes].reverse()) {
    const readers = boxes.filter((other) => other.inputs.includes(box));
    if (readers.length) rows.set(box, Math.min(...readers.map(rowOf)) - 1);
  }
  return rowOf;
}

/**
 * Puts each box as near to where it `wants` to be as its neighbours in the row allow.
 * @param {Box[]} row
 * @param {(box: Box) => number} wants
 */
function placeRow(row, wants) {
  const wanted = row.map((box) => ({ box, x: wants(box) })).sort((one, other) => one.x - other.x);
  let free = -Infinity;
  for (const { box, x } of wanted) {
    box.x = Math.max(x, free + box.width / 2);
    free = box.x + box.width / 2 + ColumnGap;
  }
  const pushedBy = sum(wanted.map(({ box, x }) => box.x - x)) / row.length;
  for (const box of row) box.x -= pushedBy;
}

/**
 * Sets the boxes' places. An edge passes through an empty box in each row that it skips, and so
 * goes round the others.
 * @param {Box[]} boxes Each after its inputs.
 */
function layOut(boxes) {
  const rowOf = rowNumbers(boxes);
  /** @type {Box[][]} */
  const rows = [];
  for (const box of boxes) (rows[rowOf(box)] ??= []).push(box);

  /** @type {Edge[]} */
  const edges = [];
  /** @type {[Box, Box][]} */
  const links = []; // Between neighbouring rows.
  for (const from of boxes) {
    const readers = boxes.filter((box) => box.inputs.includes(from));
    const trail = [from]; // All its edges share it.
    for (let row = rowOf(from) + 1; row < largest(readers.map(rowOf)); ++row) {
      const passage = { width: 0, height: 0, inputs: [], x: 0, y: 0 };
      links.push([trail[trail.length - 1], passage]);
      trail.push(passage);
      rows[row].push(passage);
    }
    for (const to of readers) {
      const span = rowOf(to) - rowOf(from);
      links.push([trail[span - 1], to]);
      edges.push({ from, to, through: trail.slice(1, span) });
    }
  }

  /** @type {(own: 0 | 1) => (box: Box) => number} */
  const meanOfLinked = (own) => (box) => {
    const others = links.filter((link) => link[own] === box).map((link) => link[1 - own].x);
    return others.length ? sum(others) / others.length : box.x;
  };
  for (let sweep = 0; sweep < 4; ++sweep) {
    for (const row of [...rows].reverse()) placeRow(row, meanOfLinked(0));
    for (const row of rows) placeRow(row, meanOfLinked(1));
  }

  let y = 0;
  for (const row of rows) {
    const height = largest(row.map((box) => box.height));
    for (const box of row) Object.assign(box, { y, height: box.height || height });
    y += height + RowGap;
  }
  const left = Math.min(...rows.flat().map((box) => box.x - box.width / 2));
  const right = Math.max(...rows.flat().map((box) => box.x + box.width / 2));
  return { edges, left, width: right - left, height: y - RowGap };
}
