// Draws the conversation. The only markup that goes in is what `markdownAsHtml` gives.
"use strict";

/**
 * @typedef {{role: "user", text: string, images: string[]}} Question Its images are data URLs.
 * @typedef {{role: "assistant", text: string, thought: string, figures: string, error: string}} Reply
 */

const REDRAW_MILLISECONDS = 60;

/**
 * Makes a change, and keeps the conversation's end in view if it was.
 * @param {() => void} change
 */
function following(change) {
  const pane = part("main");
  const wasAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40;
  change();
  if (wasAtEnd) pane.scrollTop = pane.scrollHeight;
}

/** Shows a growing text. It asks for one rendering at a time, and always of the newest text. */
class MarkdownView {
  #wanted = "";
  #shown = "";
  #drawing = Promise.resolve();

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
  }

  /** @param {string} text */
  show(text) {
    this.#wanted = text;
    return (this.#drawing = this.#drawing.then(() => this.#draw()));
  }

  async #draw() {
    if (this.#shown === this.#wanted) return;
    const text = (this.#shown = this.#wanted);
    const html = await markdownAsHtml(text).catch(() => null);
    following(() => {
      this.element.classList.toggle("plain", html === null);
      if (html === null) this.element.textContent = text;
      else this.#replaceChangedBlocks(html);
    });
    await new Promise((resume) => setTimeout(resume, REDRAW_MILLISECONDS));
  }

  /**
   * The blocks that stay keep their selection and their scrolling.
   * @param {string} html
   */
  #replaceChangedBlocks(html) {
    const parsed = document.createElement("template");
    parsed.innerHTML = html;
    for (const link of Array.from(parsed.content.querySelectorAll("a"))) {
      Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
      if (!link.getAttribute("href")) link.removeAttribute("href");
    }
    const [old, fresh] = [this.element, parsed.content].map((each) => Array.from(each.childNodes));
    let same = 0;
    while (same < old.length && old[same].isEqualNode(fresh[same] ?? null)) ++same;
    for (const node of old.slice(same)) node.remove();
    for (const node of fresh.slice(same)) this.element.append(node);
  }
}

/** @param {string} template */
function addTurn(template) {
  const { content } = /** @type {HTMLTemplateElement} */ (part(template));
  return part("#turns").appendChild(document.importNode(part("article", content), true));
}

/** @param {string} url */
function picture(url) {
  return Object.assign(new Image(), { src: url, alt: "An attached image" });
}

/** @param {Question} question */
function drawQuestion({ text, images }) {
  const turn = addTurn("#user-turn");
  part(".text", turn).textContent = text;
  part(".images", turn).append(...images.map(picture));
}

class ReplyView {
  /**
   * @param {Reply} reply
   * @param {() => void} retry
   */
  constructor(reply, retry) {
    this.reply = reply;
    this.turn = addTurn("#assistant-turn");
    this.thought = new MarkdownView(part(".thought", this.turn));
    this.answer = new MarkdownView(part(".answer", this.turn));
    part(".retry", this.turn).onclick = retry;
    part(".copy", this.turn).onclick = () => navigator.clipboard.writeText(reply.text);
  }

  /** @param {boolean} isGrowing */
  async update(isGrowing) {
    const { reply, turn } = this;
    following(() => {
      if (isGrowing) turn.setAttribute("aria-busy", "true");
      part("details", turn).hidden = !reply.thought;
      part("summary", turn).textContent = isGrowing && !reply.text ? "Thinking…" : "Reasoning";
      // Only pages of localhost and of https have a clipboard.
      part(".copy", turn).hidden = !reply.text || !navigator.clipboard;
      part(".figures", turn).textContent = reply.figures;
      Object.assign(part(".error", turn), { textContent: reply.error, hidden: !reply.error });
    });
    await Promise.all([this.thought.show(reply.thought), this.answer.show(reply.text)]);
    if (!isGrowing) turn.setAttribute("aria-busy", "false");
  }
}
