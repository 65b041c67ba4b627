// What the pages are made of.
import { ApiError, getPage } from "./api.js";
import { fill, h, refill } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {Record<string, (item: any) => Child>} Columns By title. The one titled "" holds the row's buttons. */

const TONES = {
  good: ["running", "succeeded", "allowed", "ok", "good", "attached", "available", "ready"],
  bad: ["failed", "denied", "problem", "bad", "failing", "missing", "expired", "held"],
  idle: ["paused", "suspended", "stopped", "note", "deleted"],
};

/** @param {string} state */
export function badge(state) {
  const tone = Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? "busy";
  return h("span", { class: `badge ${tone}` }, state);
}

/** @param {Child} text */
export const code = (text) => h("code", {}, text);

/** @param {Child[]} text */
export const empty = (...text) => h("p", { class: "empty" }, text);

/**
 * @param {unknown} error
 * @param {Child} [remedy]
 */
export function problem(error, remedy) {
  const text = error instanceof Error ? error.message : String(error);
  const id = error instanceof ApiError && error.status >= 500 && error.requestId;
  return h(
    "p",
    { class: "problem", role: "alert" },
    // A field's name stays as it is spelled.
    text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()),
    id && [" ", code(id)],
    remedy,
  );
}

/**
 * An error stays until it is dismissed.
 * @param {unknown} what
 */
export function notify(what) {
  const notice = h("div", { class: "notice" }, typeof what === "string" ? h("p", {}, what) : problem(what));
  notice.append(h("button", { type: "button", "aria-label": "Dismiss", onclick: () => notice.remove() }, "×"));
  document.getElementById("notices")?.append(notice);
  if (typeof what === "string") setTimeout(() => notice.remove(), 5000);
}

/**
 * It is inert while its action runs, and shows what goes wrong.
 * @param {string} label
 * @param {() => unknown} action
 * @param {"primary" | "danger"} [kind]
 */
export function button(label, action, kind) {
  const element = h("button", { type: "button", class: kind }, label);
  element.addEventListener("click", async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      notify(error);
    }
    element.ariaBusy = null;
  });
  return element;
}

/** @param {Child[]} controls */
export const toolbar = (...controls) => h("div", { class: "toolbar" }, controls);

/**
 * @param {Child} title
 * @param {Child[]} actions
 */
export const heading = (title, ...actions) => h("header", {}, h("h1", {}, title), toolbar(actions));

/**
 * @param {string} title
 * @param {Child} content
 * @param {Child[]} actions
 */
export function section(title, content, ...actions) {
  return h("section", {}, h("header", {}, h("h2", {}, title), toolbar(actions)), content);
}

/** @param {Record<string, Child>} entries Those without a value are left out. */
export function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    {},
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/**
 * @param {string} name
 * @param {number} used
 * @param {number | undefined} most
 * @param {(value: number) => string} show
 */
export function gauge(name, used, most, show = String) {
  return h(
    "div",
    { class: "card" },
    h("h3", {}, name),
    h("p", {}, h("strong", {}, show(used)), most === undefined ? " with no limit" : ` of ${show(most)}`),
    most !== undefined && h("progress", { value: used, max: most || 1, "aria-label": name }),
  );
}

/**
 * @param {Columns} columns
 * @param {any[]} items
 * @param {Child} ifEmpty
 */
export function table(columns, items, ifEmpty = "There are none.") {
  if (items.length === 0) return empty(ifEmpty);

  const entries = Object.entries(columns);
  const titles = entries.map(([title]) => h("th", { scope: "col", "aria-label": !title && "Actions" }, title));
  const rows = items.map((item) =>
    h(
      "tr",
      { "data-key": item.id ?? item.sequence ?? item.name },
      entries.map(([title, show]) => h("td", {}, title ? show(item) : toolbar(show(item)))),
    ),
  );
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows)));
}

/**
 * Shows what is loaded, or why it could not be. Of refreshes that overlap, the last counts.
 * @template T
 * @param {() => Promise<T>} load
 * @param {(data: T) => Child} show
 */
export function loader(load, show) {
  const element = h("div", {}, empty("Loading…"));
  let turn = 0;
  let shown = "";

  async function refresh() {
    const own = ++turn;
    try {
      const data = await load();
      // Left alone, the page keeps its selection and its scroll position.
      if (own !== turn || shown === JSON.stringify(data)) return;
      shown = JSON.stringify(data);
      refill(element, show(data));
    } catch (error) {
      if (own !== turn) return;
      shown = "";
      fill(element, problem(error, button("Try again", refresh)));
    }
  }

  refresh();
  return { element, refresh };
}

/**
 * A collection of the API, a page at a time.
 * @param {string} path
 * @param {Columns} columns
 * @param {Child} ifEmpty
 */
export function listing(path, columns, ifEmpty) {
  let pages = 1;

  async function load() {
    const found = await getPage(path, null);
    for (let count = 1; count < pages && found.next_cursor; count++) {
      const page = await getPage(path, found.next_cursor);
      found.data.push(...page.data);
      found.next_cursor = page.next_cursor;
    }
    return { items: found.data, hasMore: found.next_cursor !== null };
  }

  function more() {
    pages++;
    return list.refresh();
  }

  const list = loader(load, ({ items, hasMore }) => [
    table(columns, items, ifEmpty),
    hasMore && button("Show more", more),
  ]);
  return list;
}
