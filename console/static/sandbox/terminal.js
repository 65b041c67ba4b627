// A shell in xterm.js, over a terminal session's WebSocket.
import { call, sleep, url } from "../api.js";
import { fill, h } from "../dom.js";
import { button, problem } from "../widgets.js";
import { pathOf } from "./actions.js";

const SCRIPTS = ["xterm.js", "xterm-addon-fit.js", "xterm-addon-canvas.js"];
const SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"];
const INPUT_BYTES_MAX = 32 * 1024;
const RECONNECTS = 5;
const SIGHUP = 1;
const SCREEN_READER = "space-screen-reader";

/** @type {any} */
const xterm = globalThis;

/** As modules, which CSP takes with no script element. Each sets a global. */
async function loadXterm() {
  for (const name of SCRIPTS) await import(`../xterm/${name}`);
}

/** @param {HTMLElement} screen */
function openTerminal(screen) {
  const terminal = new xterm.Terminal({
    fontFamily: getComputedStyle(screen).fontFamily,
    fontSize: 14,
    screenReaderMode: localStorage.getItem(SCREEN_READER) === "true",
    theme: { background: "#0e1116" },
  });
  const fit = new xterm.FitAddon.FitAddon();

  // The default renderer writes style elements, which CSP refuses. loadAddon would bring it back on disposal.
  new xterm.CanvasAddon.CanvasAddon().activate(terminal);
  terminal.loadAddon(fit);
  terminal.open(screen);
  // The keyboard needs a way out, and a shell has no use for this key.
  terminal.attachCustomKeyEventHandler(
    (/** @type {KeyboardEvent} */ event) => !(event.key === "Tab" && event.shiftKey),
  );
  fit.fit();
  new ResizeObserver(() => fit.fit()).observe(screen);
  return terminal;
}

/**
 * Resolves with the exit code, and throws if the connection is lost for good.
 * @param {any} terminal
 * @param {string} id
 * @param {AbortSignal} signal
 */
async function runShell(terminal, id, signal) {
  const size = () => ({ cols: terminal.cols, rows: terminal.rows });
  /** @type {WebSocket} */
  let socket;
  /** @type {object[] | null} What is typed before the attach. */
  let waiting = [];
  let [sent, seen, failures, reason] = [0, 0, 0, "The connection was lost."];
  /** @type {number | undefined} */
  let exitCode;

  /** @param {object} frame */
  const send = (frame) => (waiting ? waiting.push(frame) : socket.send(JSON.stringify(frame)));

  /** @param {string} binary */
  function type(binary) {
    for (let i = 0; i < binary.length; i += INPUT_BYTES_MAX)
      send({ type: "input", seq: ++sent, data_base64: btoa(binary.slice(i, i + INPUT_BYTES_MAX)) });
  }

  /** @param {any} frame */
  function receive(frame) {
    if (frame.type === "attached") {
      const held = [...(waiting ?? []), { type: "resize", ...size() }];
      [waiting, failures] = [null, 0];
      held.forEach(send);
    } else if (frame.type === "stdout" || frame.type === "stderr") {
      seen = frame.seq;
      terminal.write(Uint8Array.from(atob(frame.data_base64), (character) => character.charCodeAt(0)));
    } else if (frame.type === "process_exited") exitCode = frame.exit_code;
    else if (frame.type === "error") reason = frame.message;
  }

  const utf8 = (/** @type {string} */ text) =>
    Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");
  const listeners = [
    terminal.onData((/** @type {string} */ text) => type(utf8(text))),
    terminal.onBinary(type),
    terminal.onResize(() => send({ type: "resize", ...size() })),
  ];

  // Nobody could come back to this shell, so it must not be left behind.
  function hangUp() {
    send({ type: "signal", seq: ++sent, signal: SIGHUP });
    socket?.close();
  }
  signal.addEventListener("abort", hangUp);
  addEventListener("pagehide", hangUp, { signal });

  try {
    const session = await call("POST", `${pathOf(id)}/terminal-sessions`, { command: SHELL, size: size() });
    const address = location.origin.replace("http", "ws") + url`/v1/sessions/${session.id}/attach`;

    while (exitCode === undefined && !signal.aborted && failures++ < RECONNECTS) {
      socket = new WebSocket(seen ? `${address}?after=${seen}` : address);
      socket.onopen = () => socket.send(JSON.stringify({ type: "attach", token: session.attach.token }));
      socket.onmessage = (message) => receive(JSON.parse(message.data));
      await new Promise((resolve) => socket.addEventListener("close", resolve));
      waiting ??= [];
      if (exitCode === undefined) await sleep(1000);
    }
  } finally {
    for (const listener of listeners) listener.dispose();
  }
  if (exitCode === undefined) throw new Error(reason);
  return exitCode;
}

/** @param {import("./page.js").Tab} tab */
export function terminalTab({ id, signal }) {
  const screen = h("div", { class: "screen" });
  const status = h("div");
  /** @type {any} */
  let terminal;

  // It is a choice because xterm.js then drops text that comes with no key press, such as an emoji picker's.
  const screenReader = h("input", { type: "checkbox", checked: localStorage.getItem(SCREEN_READER) === "true" });
  screenReader.addEventListener("change", () => {
    const isOn = screenReader.matches(":checked");
    localStorage.setItem(SCREEN_READER, String(isOn));
    if (terminal) terminal.options.screenReaderMode = isOn;
  });

  async function start() {
    const again = button("New shell", () => void start());
    fill(status, h("small", {}, "Shift+Tab leaves the terminal. The shell ends when you leave this tab."));
    try {
      await loadXterm();
      if (signal.aborted) return;
      terminal ??= openTerminal(screen);
      terminal.focus();
      const code = await runShell(terminal, id, signal);
      fill(status, h("p", { class: "toolbar" }, `The shell ended with status ${code}.`, again));
    } catch (error) {
      fill(status, problem(error, again));
    }
  }

  start();
  signal.addEventListener("abort", () => terminal?.dispose());
  return [
    h("div", { class: "console" }, screen),
    h("div", { class: "toolbar spread" }, status, h("label", { class: "toolbar" }, screenReader, "Screen reader mode")),
  ];
}
