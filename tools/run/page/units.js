// Figures as text.
"use strict";

/**
 * Three significant digits, or all of the whole part.
 * @param {number} value
 */
function figure(value) {
  const size = Math.abs(value);
  const digits = size === 0 || size >= 100 ? 0 : size >= 10 ? 1 : 2;
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/**
 * Sums have one unit throughout the page, so that they compare at a glance.
 * @param {number} microseconds
 */
function duration(microseconds) {
  return wholeTime < 1e4 ? shortDuration(microseconds) : `${figure(microseconds / 1e3)} ms`;
}

/** @param {number} microseconds */
const shortDuration = (microseconds) => `${figure(microseconds)} µs`;

/**
 * "1.50 GB", in powers of 1000.
 * @param {number} value
 * @param {string} unit
 */
function scaled(value, unit) {
  const prefixes = ["", "k", "M", "G", "T", "P"];
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), prefixes.length - 1);
  return `${power ? figure(value / 1000 ** power) : Math.round(value)} ${prefixes[power]}${unit}`;
}

/** @param {number} share */
const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)} %`;

/**
 * @param {number} count
 * @param {string} one
 */
function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}
