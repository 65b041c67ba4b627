// The public API. The key is in this tab's storage and in no cookie, so no other page can send it.

export const ADMIN = "/admin/api/v1";
const KEY = "space-key";
const ENDED = ["succeeded", "failed", "canceled", "expired"];

/** @typedef {{method?: string, body?: unknown, signal?: AbortSignal, headers?: Record<string, string>}} Options */

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no answer.
   * @param {string} [requestId]
   */
  constructor(message, status, requestId) {
    super(message);
    this.status = status;
    this.requestId = requestId;
  }
}

export const storedKey = () => sessionStorage.getItem(KEY);

/** @param {string | null} key */
export function storeKey(key) {
  if (key) sessionStorage.setItem(KEY, key);
  else sessionStorage.removeItem(KEY);
}

/**
 * A template for paths, which escapes what is put into it.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export function url(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function credentials() {
  const key = storedKey();
  return /** @type {Record<string, string>} */ (key ? { Authorization: `Bearer ${key}` } : {});
}

/**
 * @param {number} status
 * @param {string} text
 */
export function refusal(status, text) {
  if (status === 0) return new ApiError("The node does not answer.", 0);
  try {
    const answer = JSON.parse(text);
    return new ApiError((answer.error ?? answer).message, status, answer.request_id);
  } catch {
    return new ApiError(`The node answered ${status}.`, status);
  }
}

/**
 * @param {string} path
 * @param {Options} options
 */
export async function request(path, { method = "GET", body, signal, headers } = {}) {
  const sent = { ...credentials(), ...headers };
  if (body !== undefined) sent["Content-Type"] = "application/json";
  // randomUUID() is missing over plain HTTP.
  if (method !== "GET") sent["Idempotency-Key"] = crypto.getRandomValues(new Uint32Array(4)).join("-");

  const response = await fetch(path, {
    method,
    headers: sent,
    body: JSON.stringify(body),
    signal,
    cache: "no-store",
  }).catch((error) => Promise.reject(signal?.aborted ? error : refusal(0, "")));
  if (response.ok) return response;
  if (response.status === 401 && sent.Authorization) dispatchEvent(new Event("keyrefused"));
  throw refusal(response.status, await response.text());
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function call(method, path, body) {
  const response = await request(path, { method, body });
  return response.status === 204 ? null : response.json();
}

/** @param {string} path */
export const get = (path) => call("GET", path);

/**
 * @param {string} path
 * @param {string | null} cursor
 * @returns {Promise<{data: any[], next_cursor: string | null}>}
 */
export function getPage(path, cursor) {
  return get(cursor ? path + (path.includes("?") ? "&" : "?") + url`cursor=${cursor}` : path);
}

/** @param {string} path */
export async function getAll(path) {
  const items = [];
  for (let cursor = null; ; ) {
    const page = await getPage(`${path}?limit=1000`, cursor);
    items.push(...page.data);
    cursor = page.next_cursor;
    if (!cursor) return items;
  }
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Makes a lifecycle call, and waits until its operation has succeeded.
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 */
export async function operate(method, path, body) {
  const handle = await call(method, path, body);
  let operation = handle.operation_id ? handle.operation : handle;
  while (!ENDED.includes(operation?.state)) {
    await sleep(500);
    operation = await get(url`/v1/operations/${handle.operation_id ?? handle.id}`);
  }
  if (operation.state !== "succeeded") throw new Error(operation.terminal_error?.message ?? operation.progress_message);
  return handle;
}

/**
 * The node's server-sent events, until their stream ends. EventSource cannot send a key.
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<{name: string, data: any}>}
 */
export async function* events(path, signal) {
  const response = await request(path, { signal, headers: { Accept: "text/event-stream" } });
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();

  for (let rest = "", piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const block of blocks) {
      const [, name, data] = block.match(/^event: ([^\n]*)\n(?:id: \d+\n)?data: ([^\n]*)$/) ?? [];
      if (name === "error") throw new Error(JSON.parse(data).message);
      if (name) yield { name, data: JSON.parse(data) };
    }
  }
}
