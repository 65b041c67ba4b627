// Builds elements. A string is only ever a text node, so nothing from a guest or a user becomes markup.

/** @typedef {Node | string | number | null | undefined | false | Children} Child */
/** @typedef {Child[]} Children */

/**
 * @param {Element} element
 * @param {Children} children
 */
export function fill(element, ...children) {
  const flat = /** @type {unknown[]} */ (children).flat(Number.POSITIVE_INFINITY);
  const shown = flat.filter((child) => child !== null && child !== undefined && child !== false);
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : String(child))));
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Record<string, any>} attributes A function under "onclick" or the like listens to that event.
 * @param {Children} children
 * @returns {T}
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0 || value === "") element.setAttribute(name, value);
  }
  fill(element, children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, any>} attributes
 * @param {Children} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Record<string, any>} attributes
 * @param {Children} children
 */
export function svg(tag, attributes = {}, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Redraws, and gives the focus back to the control with the same label, so that live data spares the keyboard.
 * @param {Element} element
 * @param {Children} children
 */
export function refill(element, ...children) {
  /** @param {Element} control */
  const identify = (control) =>
    `${control.closest("tr")?.dataset.key}\n${control.getAttribute("aria-label") ?? control.textContent}`;
  const focused =
    element.contains(document.activeElement) && document.activeElement && identify(document.activeElement);

  fill(element, children);
  const controls = /** @type {HTMLElement[]} */ ([...element.querySelectorAll("a, button")]);
  if (focused) controls.find((control) => identify(control) === focused)?.focus();
}
