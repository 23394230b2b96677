// The conversation, and the controls that change it. The tab keeps it across a reload.
"use strict";

const modelChoice = /** @type {HTMLSelectElement} */ (part("#model"));
const promptField = /** @type {HTMLTextAreaElement} */ (part("#prompt"));
const fileChooser = /** @type {HTMLInputElement} */ (part("#files"));

/** @type {(Question | Reply)[]} */
const turns = JSON.parse(sessionStorage.getItem("turns") ?? "[]");
/** @type {Model[]} */
let models = [];
/** @type {?AbortController} Of the reply under way. */
let replying = null;

const chosenModel = () => models.find(({ id }) => id === modelChoice.value);
const readsImages = () => chosenModel()?.input_modalities.includes("image") ?? false;

/** @param {string} text Empty for none. */
function notify(text) {
  Object.assign(part("#notice"), { textContent: text, hidden: !text });
}

function updateControls() {
  part("#welcome").hidden = turns.length > 0;
  part("#send").hidden = replying !== null;
  part("#stop").hidden = replying === null;
  part("#attach").hidden = !readsImages();
  promptField.style.height = "auto";
  promptField.style.height = `${promptField.scrollHeight}px`;
}

function save() {
  try {
    sessionStorage.setItem("turns", JSON.stringify(turns));
  } catch {
    sessionStorage.removeItem("turns");
    notify("This conversation is too large for the browser to keep: reloading the page clears it.");
  }
}

async function refreshModels() {
  models = await listModels();
  const chosen = sessionStorage.getItem("model");
  modelChoice.replaceChildren(...models.map(({ id }) => new Option(id, id, false, id === chosen)));
  updateControls();
}

/** @param {Question | Reply} turn */
function asMessage(turn) {
  if (turn.role === "assistant")
    return { role: turn.role, content: turn.text, reasoning_content: turn.thought || undefined };
  const images = turn.images.map((url) => ({ type: "image_url", image_url: { url } }));
  const content = images.length ? [...images, { type: "text", text: turn.text }] : turn.text;
  return { role: turn.role, content };
}

/**
 * Whether a turn is of an exchange that gave no word, as a refused one. Sent again, an image that
 * the model cannot read or too long a text would fail every later message too.
 * @param {number} index
 */
function wasUnanswered(index) {
  const reply = turns[turns[index].role === "user" ? index + 1 : index];
  return reply?.role === "assistant" && !reply.text && !reply.thought;
}

/** Has the chosen model answer the conversation as it stands. */
async function answer() {
  const messages = turns.filter((_, index) => !wasUnanswered(index)).map(asMessage);
  /** @type {Reply} */
  const reply = { role: "assistant", text: "", thought: "", figures: "", error: "" };
  const view = new ReplyView(reply, retry);
  view.update(true);
  const controller = (replying = new AbortController());
  turns.push(reply);
  updateControls();
  part("main").scrollTop = part("main").scrollHeight;

  let model = modelChoice.value;
  /** @param {...(string | false)} figures */
  const report = (...figures) => {
    const unbroken = figures.map((figure) => figure && figure.replaceAll(" ", "\u00a0"));
    reply.figures = [model, ...unbroken].filter(Boolean).join(" · ");
  };
  /** @param {number} tokensASecond */
  const speed = (tokensASecond) => tokensASecond > 0 && `${tokensASecond.toFixed(1)} tok/s`;
  // Until the server's own figures come, with the last chunk, each chunk counts as a token.
  let [chunks, firstAt, lastAt] = [0, 0, 0];
  const speedSoFar = () => lastAt - firstAt > 200 && speed((1000 * (chunks - 1)) / (lastAt - firstAt));
  try {
    await refreshModels();
    model = modelChoice.value;
    report(chosenModel()?.status !== "loaded" && "loading…");
    view.update(true);
    for await (const { choices, timings } of streamChat({ model, messages }, controller.signal)) {
      const [{ delta, finish_reason }] = choices;
      reply.text += delta.content ?? "";
      reply.thought += delta.reasoning_content ?? "";
      if (delta.content || delta.reasoning_content) {
        lastAt = performance.now();
        if (!chunks++) firstAt = lastAt;
      }
      if (timings)
        report(
          `${timings.predicted_n} tokens`,
          speed(timings.predicted_per_second),
          finish_reason === "length" && "cut off at the limit",
        );
      else report(speedSoFar());
      view.update(true);
    }
  } catch (error) {
    report(speedSoFar(), controller.signal.aborted && "stopped");
    if (!controller.signal.aborted) reply.error = /** @type {Error} */ (error).message;
  }
  if (replying === controller) replying = null;
  save();
  updateControls();
  await view.update(false);
}

function dropLastTurn() {
  turns.pop();
  part("#turns").lastElementChild?.remove();
}

function retry() {
  if (replying) return;
  dropLastTurn();
  answer();
}

function send() {
  const images = Array.from(part("#attached").querySelectorAll("img"), ({ src }) => src);
  if (replying || !(promptField.value.trim() || images.length)) return;
  /** @type {Question} */
  const question = { role: "user", text: promptField.value, images };
  turns.push(question);
  drawQuestion(question);
  promptField.value = "";
  part("#attached").replaceChildren();
  notify("");
  answer();
}

/** @param {?FileList | undefined} files */
function attach(files) {
  notify("");
  for (const file of Array.from(files ?? [])) {
    if (!readsImages()) return notify(`${modelChoice.value} does not read images.`);
    if (!fileChooser.accept.split(",").includes(file.type)) {
      notify(`${file.name} is not a PNG, JPEG or WebP image.`);
      continue;
    }
    const reader = new FileReader();
    const button = part("#attached").appendChild(document.createElement("button"));
    Object.assign(button, { type: "button", title: `Remove ${file.name}` });
    button.onclick = () => button.remove();
    reader.onload = () => button.append(picture(String(reader.result)));
    reader.readAsDataURL(file);
  }
}

part("#composer").onsubmit = (event) => {
  event.preventDefault();
  send();
};
promptField.oninput = updateControls;
promptField.addEventListener("keydown", (event) => {
  // A phone's keyboard has no Shift-Enter, so there Enter starts a line.
  const isTouch = matchMedia("(pointer: coarse)").matches;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch) return;
  event.preventDefault();
  send();
});
promptField.addEventListener("paste", ({ clipboardData }) => {
  // Office programs put a picture of the text beside it.
  if (!clipboardData?.types.includes("text/plain")) attach(clipboardData?.files);
});
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  attach(event.dataTransfer.files);
};
part("#attach").onclick = () => fileChooser.click();
fileChooser.onchange = () => {
  attach(fileChooser.files);
  fileChooser.value = "";
};
part("#stop").onclick = () => replying?.abort();
part("#clear").onclick = () => {
  replying?.abort();
  while (turns.length) dropLastTurn();
  notify("");
  save();
  updateControls();
  promptField.focus();
};
modelChoice.onchange = () => {
  sessionStorage.setItem("model", modelChoice.value);
  updateControls();
};
window.onpagehide = save;

function start() {
  part("#address").textContent = new URL("v1", location.href).href;
  updateControls();
  for (const turn of turns)
    if (turn.role === "user") drawQuestion(turn);
    else new ReplyView(turn, retry).update(false);
  part("main").scrollTop = part("main").scrollHeight;
  refreshModels().catch((error) => notify(error.message));
}

start();
