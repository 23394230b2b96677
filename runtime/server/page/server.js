// Talks to the server that gave this page. Addresses are relative, so a proxy may add a prefix.
"use strict";

/**
 * @typedef {{id: string, status: string, input_modalities: string[]}} Model
 * @typedef {object} Chunk
 * @property {{delta: {content?: string, reasoning_content?: string}, finish_reason: ?string}[]} choices
 * @property {{predicted_n: number, predicted_per_second: number}} [timings]
 * @property {{message: string}} [error]
 */

/**
 * An element that chat.html has.
 * @param {string} selector
 * @param {ParentNode} within
 */
function part(selector, within = document) {
  return /** @type {HTMLElement} */ (within.querySelector(selector));
}

/** Resolves to false if the dialog is dismissed. */
async function askForKey() {
  const dialog = /** @type {HTMLDialogElement} */ (part("#login"));
  const field = /** @type {HTMLInputElement} */ (part("#key"));
  part("#login-hint").textContent = sessionStorage.getItem("key")
    ? "That key was refused. Try again."
    : "The server got it as --api-key or MLXCEL_API_KEY. Only this tab keeps it.";
  field.value = "";
  if (!dialog.open) dialog.showModal();
  await new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
  // A header holds bytes, one to a character.
  const bytes = String.fromCharCode(...new TextEncoder().encode(field.value.trim()));
  sessionStorage.setItem("key", bytes);
  return bytes !== "";
}

/**
 * Throws the server's own message for a refusal.
 * @param {string} route
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Response>}
 */
async function call(route, body, signal) {
  const key = sessionStorage.getItem("key");
  const response = await fetch(route, {
    method: body ? "POST" : "GET",
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    body: body && JSON.stringify(body),
    signal,
  }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401 && (await askForKey())) return call(route, body, signal);
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.error?.message ?? `The server answered with ${response.status}.`);
}

/** @returns {Promise<Model[]>} */
async function listModels() {
  return (await (await call("v1/models")).json()).data;
}

/**
 * The server sanitises it.
 * @param {string} text
 * @returns {Promise<string>}
 */
async function markdownAsHtml(text) {
  return (await (await call("markdown", { text })).json()).html;
}

/**
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>}
 */
async function* streamChat(request, signal) {
  const { body } = await call("v1/chat/completions", { ...request, stream: true }, signal);
  const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) throw new Error("The connection ended before the reply did.");
    const events = (unfinished + value).split("\n\n");
    unfinished = events.pop() ?? "";
    for (const event of events.filter((event) => event.startsWith("data: "))) {
      if (event === "data: [DONE]") return;
      /** @type {Chunk} */
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}
