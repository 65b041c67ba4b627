// Forms, and the modal dialogs that hold them.
import { fill, h } from "./dom.js";
import { button, problem, toolbar } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {(values: Record<string, string>) => unknown} Submit */

let fieldCount = 0;

/**
 * @param {string} label
 * @param {string} name
 * @param {{hint?: string, options?: (string | string[])[], rows?: number} & Record<string, any>} attributes
 *   An option is a value, or a value and its text.
 */
export function field(label, name, { hint, options, ...attributes } = {}) {
  const id = `field-${++fieldCount}`;
  const own = {
    id,
    name,
    autocomplete: "off",
    spellcheck: "false",
    "aria-describedby": hint && `${id}-hint`,
    ...attributes,
  };
  const choices = options?.map((option) => {
    const [value, text = value] = [option].flat();
    return h("option", { value, selected: value === attributes.value }, text);
  });

  return h(
    "div",
    { class: "field" },
    h("label", { for: id }, label),
    choices ? h("select", own, choices) : attributes.rows ? h("textarea", own, attributes.value) : h("input", own),
    hint && h("small", { id: `${id}-hint` }, hint),
  );
}

/**
 * A refusal shows in the form, which keeps what was typed.
 * @param {Child} fields
 * @param {string} verb
 * @param {Submit} submit
 * @param {Child} [otherButtons]
 */
export function form(fields, verb, submit, otherButtons) {
  const outcome = h("div");
  const go = h("button", { type: "submit", class: /^(Delete|Revoke)/.test(verb) ? "danger solid" : "primary" }, verb);
  const element = h("form", {}, fields, outcome, toolbar(otherButtons, go));

  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (go.ariaBusy) return;
    go.ariaBusy = "true";
    fill(outcome);
    try {
      await submit(/** @type {Record<string, string>} */ (Object.fromEntries(new FormData(element))));
    } catch (error) {
      fill(outcome, problem(error));
    }
    go.ariaBusy = null;
  });
  return element;
}

/**
 * @param {string} title
 * @param {(close: () => void) => Child} content
 */
function open(title, content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  fill(
    dialog,
    h("h2", {}, title),
    content(() => dialog.close()),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {string} title
 * @param {Child} fields
 * @param {string} verb
 * @param {Submit} submit
 */
export function ask(title, fields, verb, submit) {
  open(title, (close) =>
    form(fields, verb, async (values) => [await submit(values), close()], button("Cancel", close)),
  );
}

/**
 * A button that asks first.
 * @param {string} verb
 * @param {string} what
 * @param {string} consequence
 * @param {() => unknown} action
 */
export function confirmed(verb, what, consequence, action) {
  return button(verb, () => ask(`${verb} ${what}?`, h("p", {}, consequence), verb, action), "danger");
}

/**
 * @param {string} title
 * @param {string} secret
 */
export function showOnce(title, secret) {
  const copy = { value: secret, readonly: true, hint: "Copy it now. It is not shown again." };
  const select = (/** @type {Event} */ event) => /** @type {HTMLInputElement} */ (event.target).select();
  open(title, (close) => form(field("Secret", "secret", { ...copy, onfocus: select }), "Done", close));
}

/** @param {string} text Empty leaves the field out of a request. */
export const optional = (text) => text.trim() || undefined;

/** @param {string} text */
export const optionalNumber = (text) => (text.trim() ? Number(text) : undefined);
