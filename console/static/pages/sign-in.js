import { call, request, storeKey } from "../api.js";
import { field, form } from "../dialogs.js";
import { h } from "../dom.js";
import { problem } from "../widgets.js";

/**
 * @param {() => Promise<void>} enter
 * @param {string} [notice]
 */
export function signInPage(enter, notice) {
  /** @param {Record<string, string>} values */
  async function withPassword(values) {
    storeKey((await call("POST", "/auth/v1/sessions", values)).token);
    await enter();
  }

  /** @param {Record<string, string>} values */
  async function withKey(values) {
    const key = values.key.trim();
    if (!/^[!-~]+$/.test(key)) throw new Error("That is not an API key.");
    await request("/v1/whoami", { headers: { Authorization: `Bearer ${key}` } });
    storeKey(key);
    await enter();
  }

  const isOverheard = location.protocol === "http:" && !isSecureContext;
  const login = [
    field("Email address", "email", { required: true, autocomplete: "username", inputmode: "email" }),
    field("Password", "password", { type: "password", required: true, autocomplete: "current-password" }),
  ];
  const key = field("API key", "key", { type: "password", required: true, hint: "A new node has only its admin key." });

  return h(
    "main",
    { class: "sign-in" },
    h("h1", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "SPACE node"),
    notice && problem(notice),
    isOverheard && problem("This connection is not encrypted. Open the console over HTTPS."),
    h("div", { class: "card" }, form(login, "Sign in", withPassword)),
    h("div", { class: "card" }, form(key, "Use this key", withKey)),
    h("a", { href: "#/reference" }, "API reference"),
  );
}
