// The node's OpenAPI document, to browse. Signed in, it has the admin routes too.
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { code, empty, facts, heading, loader, section, table, toolbar } from "../widgets.js";

/** @typedef {import("../dom.js").Child} Child */

/** @type {[string, RegExp][]} The first that matches the path. */
const GROUPS = [
  ["Administration", /^\/admin/],
  ["Files", /\/files:/],
  ["Commands and sessions", /commands|sessions?\b(?<!^\/auth.*)|processes/],
  ["Network and secrets", /ports|network|egress|credential/],
  ["Sandboxes", /sandboxes|operations/],
  ["Templates and volumes", /template|blobs|volumes/],
  ["Events and usage", /events|webhooks|usage|limits/],
  ["Signing in, and health", /./],
];
const FIRST = "Sandboxes";
const BOUNDS = ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern"];

/**
 * Its content is made when it is opened, since schemas nest deeply.
 * @param {Child} summary
 * @param {() => Child} content
 */
function fold(summary, content) {
  const element = h("details", {}, h("summary", {}, summary));
  element.addEventListener("toggle", () => element.append(h("div", {}, content())), { once: true });
  return element;
}

/**
 * @param {any} api
 * @param {any} schema
 * @returns {any}
 */
function resolve(api, schema) {
  const name = schema.$ref?.split("/").at(-1);
  const options = schema.oneOf ?? schema.anyOf;
  if (name) return { ...api.components.schemas[name], ...schema };
  return options && !schema.properties ? { ...resolve(api, options[0]), ...schema } : schema;
}

/**
 * @param {any} api
 * @param {any} given
 * @returns {Child}
 */
function showSchema(api, given) {
  const schema = resolve(api, given);
  if (!schema.properties) return showType(api, schema);

  return table(
    {
      Field: ([name]) => [code(name), schema.required?.includes(name) && h("small", {}, "required")],
      Type: ([, each]) => [showType(api, each), h("small", {}, resolve(api, each).description)],
    },
    Object.entries(schema.properties),
    "An object with no fields.",
  );
}

/**
 * @param {any} api
 * @param {any} given
 * @returns {Child}
 */
function showType(api, given) {
  const schema = resolve(api, given);
  const item = schema.items && resolve(api, schema.items);
  const bounds = BOUNDS.filter((name) => name in schema).map((name) => `${name} ${schema[name]}`);

  if (schema.properties) return fold("object", () => showSchema(api, schema));
  if (item)
    return item.properties ? fold("array of objects", () => showSchema(api, item)) : ["array of ", showType(api, item)];
  if (schema.enum) return code(schema.enum.map(String).join(" | "));
  return [[schema.type ?? "any"].flat().join(" or "), bounds.length > 0 && ` (${bounds.join(", ")})`];
}

/**
 * @param {any} api
 * @param {any} operation
 */
function showOperation(api, { operationId, security, parameters, requestBody, responses }) {
  /**
   * @param {string} title
   * @param {any} message
   */
  const bodies = (title, message) =>
    Object.entries(message.content ?? { "no body": {} }).map(([type, { schema }]) => [
      h("h3", {}, `${title}: ${type}`),
      type === "application/json" && showSchema(api, schema),
    ]);
  const [[scheme, scopes] = []] = Object.entries(security[0] ?? {});
  /** @type {import("../widgets.js").Columns} */
  const columns = {
    Parameter: (each) => code(each.name),
    In: (each) => each.in,
    Required: (each) => (each.required ? "Yes" : "No"),
  };

  return [
    facts({
      Operation: code(operationId),
      Needs: scheme ? (scheme === "apiKey" ? "A key" : "An attach token") : "Nothing",
      Scope: scopes?.join(", "),
    }),
    parameters?.length > 0 && table(columns, parameters),
    requestBody && bodies("Request", requestBody),
    Object.entries(responses).map(([status, response]) =>
      status === "default" ? fold("Errors", () => bodies("Error", response)) : bodies(`Answer ${status}`, response),
    ),
  ];
}

/** @param {any} api */
function showDocument(api) {
  const routes = Object.entries(api.paths).flatMap(([below, methods]) =>
    Object.entries(methods).map(([method, operation]) => {
      const path = (operation.servers ?? api.servers)[0].url.replace(/\/$/, "") + below;
      const summary = [
        h("span", { class: "method" }, method.toUpperCase()),
        code(path),
        h("span", {}, operation.summary),
      ];
      return {
        group: GROUPS.find(([, pattern]) => pattern.test(path))?.[0],
        text: `${method} ${path} ${operation.summary} ${operation.operationId}`.toLowerCase(),
        element: fold(summary, () => showOperation(api, operation)),
      };
    }),
  );

  const results = h("div", { class: "routes" });
  const search = h("input", { type: "search", placeholder: "Path or purpose", "aria-label": "Filter", oninput: draw });
  const titles = new Set([FIRST, ...GROUPS.slice(1).map(([title]) => title), GROUPS[0][0]]);

  function draw() {
    const found = routes.filter((route) => route.text.includes(search.value.trim().toLowerCase()));
    const groups = [...titles].map((title) => {
      const own = found.filter((route) => route.group === title);
      return (
        own.length > 0 &&
        section(
          title,
          own.map((route) => route.element),
        )
      );
    });
    fill(results, found.length > 0 ? groups : empty("No route matches the filter."));
  }

  draw();
  return [toolbar(search), h("small", {}, api.info.description), results];
}

/** @param {import("../main.js").View} view */
export function referencePage({ identity }) {
  return [
    heading("API reference", h("a", { href: "/openapi.json" }, "openapi.json")),
    loader(() => get(identity ? "/openapi-full.json" : "/openapi.json"), showDocument).element,
  ];
}
