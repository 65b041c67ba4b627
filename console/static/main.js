// The frame: who is signed in, and which page the address names.
import { ApiError, call, get, storedKey, storeKey } from "./api.js";
import { ask, field } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { auditPage, keysPage, organizationsPage, usersPage } from "./pages/access.js";
import { eventsPage } from "./pages/events.js";
import { nodePage } from "./pages/node.js";
import { referencePage } from "./pages/reference.js";
import { sandboxesPage } from "./pages/sandboxes.js";
import { secretsPage } from "./pages/secrets.js";
import { signInPage } from "./pages/sign-in.js";
import { templatesPage } from "./pages/templates.js";
import { usagePage } from "./pages/usage.js";
import { volumesPage } from "./pages/volumes.js";
import { networkPage } from "./sandbox/network.js";
import { button, empty, notify, problem } from "./widgets.js";

/**
 * @typedef {object} View
 * @property {string[]} path What follows the page's name in the address.
 * @property {AbortSignal} signal Aborted when the page is left.
 * @property {any} identity
 */

/** @type {Record<string, {title: string, show: (view: View) => import("./dom.js").Child, admin?: boolean}>} */
const PAGES = {
  sandboxes: { title: "Sandboxes", show: sandboxesPage },
  templates: { title: "Templates", show: templatesPage },
  volumes: { title: "Volumes", show: volumesPage },
  network: { title: "Egress log", show: networkPage },
  secrets: { title: "Secrets", show: secretsPage },
  events: { title: "Events", show: eventsPage },
  usage: { title: "Usage", show: usagePage },
  reference: { title: "API reference", show: referencePage },
  node: { title: "Node", show: nodePage, admin: true },
  keys: { title: "Keys", show: keysPage, admin: true },
  users: { title: "Users", show: usersPage, admin: true },
  organizations: { title: "Organizations", show: organizationsPage, admin: true },
  audit: { title: "Audit trail", show: auditPage, admin: true },
};

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
let leave = new AbortController();
/** @type {any} */
let identity = null;

function switchTheme() {
  const now = localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = document.documentElement.dataset.theme = now === "dark" ? "light" : "dark";
}

function forgetKey() {
  storeKey(null);
  identity = null;
  render();
}

async function signOut() {
  if (identity.user_id) await call("DELETE", "/auth/v1/session").catch(notify);
  forgetKey();
}

function changePassword() {
  const fields = [
    field("Current password", "current_password", {
      type: "password",
      required: true,
      autocomplete: "current-password",
    }),
    field("New password", "new_password", { type: "password", required: true, autocomplete: "new-password" }),
  ];
  ask("Change your password", fields, "Change", (values) => call("POST", "/auth/v1/password", values));
}

/** @param {string} current */
function sidebar(current) {
  /** @param {boolean} admin */
  const links = (admin) =>
    Object.entries(PAGES)
      .filter(([, page]) => Boolean(page.admin) === admin)
      .map(([name, page]) => h("a", { href: `#/${name}`, "aria-current": name === current && "page" }, page.title));

  return h(
    "aside",
    {},
    h("p", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "SPACE node"),
    h(
      "nav",
      { "aria-label": "Pages" },
      identity ? links(false) : h("a", { href: "#/" }, "Sign in"),
      identity?.role === "admin" && [h("h3", {}, "Operator"), links(true)],
    ),
    h(
      "footer",
      {},
      identity &&
        h(
          "p",
          {},
          h("strong", { class: "clipped", title: identity.name }, identity.name),
          h("small", {}, identity.organization_name),
        ),
      button("Theme", switchTheme),
      identity?.user_id && button("Password", changePassword),
      identity && button("Sign out", signOut),
    ),
  );
}

function address() {
  try {
    return location.hash.split("/").slice(1).filter(Boolean).map(decodeURIComponent);
  } catch {
    return [location.hash];
  }
}

/** @param {string} [notice] Why one has to sign in. */
async function render(notice) {
  leave.abort();
  leave = new AbortController();
  const { signal } = leave;
  const [name = "sandboxes", ...path] = address();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();

  try {
    if (storedKey()) identity ??= await get("/v1/whoami");
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 401))
      fill(app, h("main", {}, problem(error, button("Try again", render))));
    return;
  }
  if (signal.aborted) return;

  const page = Object.hasOwn(PAGES, name) ? PAGES[name] : null;
  if (!identity && name !== "reference") {
    document.title = "Sign in · SPACE node";
    fill(app, signInPage(render, notice));
    app.querySelector("input")?.focus();
    return;
  }

  const main = h(
    "main",
    { tabindex: -1 },
    page ? page.show({ path, signal, identity }) : empty("There is no such page."),
  );
  document.title = `${page?.title ?? "Not found"} · SPACE node`;
  fill(app, sidebar(name), main);
  main.focus();
}

addEventListener("hashchange", () => render());
addEventListener("keyrefused", () => {
  if (!storedKey()) return;
  storeKey(null);
  identity = null;
  render("Your key has expired or was revoked. Sign in again.");
});
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
render();
