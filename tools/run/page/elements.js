// Builds elements. Text goes in as nodes and never as markup, so any name is safe to show.
"use strict";

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} Made
 * @param {Made} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...(Node | string)} children
 */
function html(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...(Node | string)} children
 */
function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * An element that page.html has.
 * @param {string} selector
 */
function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {string} text */
const numberCell = (text) => html("td", { class: "number" }, text);

/**
 * @typedef {{kind: string, from: number, to: number}} Bar Its ends are shares of the cell's width.
 * @param {Bar[]} bars
 */
function chartCell(bars) {
  const drawn = bars
    .filter(({ from, to }) => to > from)
    .map(({ kind, from, to }) =>
      html("span", { class: kind, style: `left: ${100 * from}%; width: ${100 * (to - from)}%` }),
    );
  return html("td", { class: "chart" }, html("div", {}, ...drawn));
}
