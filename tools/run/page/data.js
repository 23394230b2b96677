// What ProfilePage.cpp gives the page: all of `profile --json`, and more. Times are microseconds.
"use strict";

/**
 * @typedef {object} Stage One function or library call of a kernel.
 * @property {string} name
 * @property {string} kernel
 * @property {number} count
 * @property {number} microseconds Of one run.
 * @property {Record<string, number>} tiles
 * @property {?{registers: number, spill_bytes: number, shared_bytes: number, threads: number}} resources
 *
 * @typedef {object} Kernel Its figures are over all its launches.
 * @property {string} name
 * @property {number} count
 * @property {number} microseconds
 * @property {number} floor_microseconds
 * @property {number} memory_microseconds
 * @property {number} arithmetic_microseconds
 * @property {number} bytes
 * @property {number} flops
 *
 * @typedef {object} Code
 * @property {string} [ir]
 * @property {string} [origin]
 * @property {{role: string, equation: string, refusals: string[]}[]} [ops]
 * @property {Record<string, string>} sources
 *
 * @typedef {object} Change
 * @property {string} name
 * @property {?number} before_microseconds
 * @property {?number} after_microseconds
 * @property {number} noise_microseconds
 * @property {string} verdict
 *
 * @typedef {{stage: number, scope: string, start: number, end: number}} Run
 * @typedef {{id: number, name: string, result: string, role: string, inputs: number[], sources: string[]}} Op
 * @typedef {{kernel: string, ops: Op[]}} Launch
 * @typedef {{name: string, count: number, launches: Launch[]}} Layer
 *
 * @typedef {object} Profile
 * @property {string} model
 * @property {string} device
 * @property {"token" | "prompt"} subject
 * @property {number} prompt_tokens
 * @property {number} batch
 * @property {number} gap_microseconds
 * @property {number} unprofiled_microseconds
 * @property {number} bandwidth_bytes_s
 * @property {number} peak_flops_s
 * @property {Stage[]} kernels
 * @property {Kernel[]} floors The most time above its floor first.
 * @property {Change[]} [changes] The whole's comes last.
 * @property {Run[]} timeline
 * @property {Record<string, Code>} code
 * @property {Layer[]} layers
 */

/** @type {Profile} */
const profile = JSON.parse(document.getElementById("profile")?.textContent ?? "");

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {number[]} values */
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

const wholeTime = profile.gap_microseconds + sum(profile.floors.map((each) => each.microseconds));

/** @param {Kernel} kernel */
const timeToWin = (kernel) => Math.max(0, kernel.microseconds - kernel.floor_microseconds);

/** The kernels that have a card, and a colour of their own wherever they appear. */
const worstKernels = profile.floors.slice(0, 3).filter((kernel) => timeToWin(kernel) > 0);

/**
 * The class that gives a kernel's marks their colour.
 * @param {string} name
 */
function rankClass(name) {
  const rank = worstKernels.findIndex((kernel) => kernel.name === name);
  return rank < 0 ? "unranked" : `rank${rank + 1}`;
}

/** @param {Op} op */
const titleOf = (op) => (op.name === "matmul" ? `× ${op.result.replace(/_out$/, "")}` : op.name);

/**
 * "top_k, × ffn_gate_exps", since a kernel's name does not say which matrices it multiplies by.
 * @param {string} name
 */
function anchorsOf(name) {
  const launch = profile.layers.flatMap((layer) => layer.launches).find((each) => each.kernel === name);
  return (launch?.ops ?? []).filter((op) => op.role === "anchor").map(titleOf).join(", ");
}
