// The JavaScript kernel. The inspector's REPL mode gives cells top-level await, and lets them declare a name again.
"use strict";

const fs = require("node:fs");
const inspector = require("node:inspector");
const util = require("node:util");
const vm = require("node:vm");
const { Worker } = require("node:worker_threads");

const { rewrite } = require("./rewrite.js");
const { stripTypes } = require("./typescript.js");

// Cells may declare these names.
const { process, Promise, JSON, Object, Error } = globalThis;

const channel = new Worker(`${__dirname}/channel.js`, { execArgv: [] });
const session = new inspector.Session();
const interruptedCells = new Set();
let executions = 0;
let running;
let isTypeScript;

// What the inspector and rewritten cells reach us through.
const hooks = {
  received: undefined,
  load: undefined,
  // A promise cannot be cancelled, but the cell that awaits it can be kept from going on.
  resume(number, value) {
    if (interruptedCells.has(number)) throw new Error("The cell was interrupted");
    return value;
  },
};

function unwrap({ objectId, unserializableValue, value }) {
  if (objectId === undefined) {
    return unserializableValue === undefined ? value : vm.runInThisContext(unserializableValue);
  }
  session.post("Runtime.callFunctionOn", {
    objectId,
    arguments: [{ objectId }],
    functionDeclaration: "value => { __space.received = value; }",
  });
  const { received } = hooks;
  hooks.received = undefined;
  return received;
}

// Resolves to { value }, so that a value with a `then` of its own is not taken for a promise.
function evaluate(code, number) {
  const name = `cell-${number}`;
  const expression = `${rewrite(code, number)}\n//# sourceURL=${name}`;
  return new Promise((resolve, reject) => {
    session.post("Runtime.evaluate", { expression, replMode: true, objectGroup: name }, (failure, reply) => {
      if (failure) reject(failure);
      else if (reply.exceptionDetails) reject(unwrap(reply.exceptionDetails.exception ?? reply.result));
      else resolve({ value: unwrap(reply.result) });
      session.post("Runtime.releaseObjectGroup", { objectGroup: name });
    });
  });
}

function asJson(value) {
  if (!Array.isArray(value) && (value === null || Object.getPrototypeOf(value) !== Object.prototype)) return undefined;
  try {
    return JSON.parse(JSON.stringify(value));
  } catch {
    return undefined;
  }
}

function describeResult(value) {
  const text = typeof value === "string" ? value : util.inspect(value);
  return { type: "result", is_main_result: true, text, json: asJson(value) };
}

function describeError(error) {
  if (!util.types.isNativeError(error) && !(error instanceof Error)) {
    const value = typeof error === "string" ? error : util.inspect(error);
    return { type: "error", name: "Error", value, traceback: `Uncaught ${value}` };
  }
  const lines = String(error.stack).split("\n");
  const ours = lines.findIndex((line) => line.includes("(node:inspector") || line.includes(__dirname));
  const traceback = lines.slice(0, ours < 0 ? undefined : ours).join("\n");
  return { type: "error", name: String(error.name), value: String(error.message), traceback };
}

function setVariables(variables) {
  const previous = {};
  for (const [name, value] of Object.entries(variables)) {
    previous[name] = process.env[name] ?? null;
    if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
  return previous;
}

// V8's generator cannot be seeded again, so it is replaced with the guest kernel's.
function reseed() {
  const device = fs.openSync("/dev/urandom");
  const pool = new BigUint64Array(512);
  let left = 0;
  Math.random = function random() {
    if (left === 0) left = fs.readSync(device, pool) / pool.BYTES_PER_ELEMENT;
    return Number(pool[--left] >> 11n) / 2 ** 53;
  };
}

function flush(stream) {
  return stream.writableLength === 0 || new Promise((resolve) => stream.write("", resolve));
}

async function finish(cell, event) {
  if (cell !== running) return;
  running = undefined;
  setVariables(cell.previousVariables);
  await Promise.all([flush(process.stdout), flush(process.stderr)]);
  if (event) channel.postMessage(event);
  channel.postMessage({ type: "done" });
}

async function run(request) {
  setVariables(request.changed_variables);
  if (request.reseed) reseed();
  const cell = { number: ++executions, previousVariables: setVariables(request.variables) };
  running = cell;
  channel.postMessage({ type: "started" });
  try {
    let { value } = await evaluate(isTypeScript ? stripTypes(request.code) : request.code, cell.number);
    // A cell that ends in a promise, as in `main()`, means its value.
    if (util.types.isPromise(value)) value = await value;
    finish(cell, value === undefined ? undefined : describeResult(value));
  } catch (error) {
    finish(cell, describeError(error));
  }
}

function interrupt() {
  if (!running) return;
  interruptedCells.add(running.number);
  finish(running);
}

// `load` is import() as the working directory sees it, which the inspector does not give to cells.
module.exports = function main(language, load) {
  isTypeScript = language === "typescript";
  hooks.load = load;
  Object.defineProperty(globalThis, "__space", { value: hooks });
  session.connect();
  // The signal is for the cell's subprocesses.
  process.on("SIGINT", () => {});
  // A timer or a promise that a cell left behind must not take the context with it.
  process.on("uncaughtException", (error) => process.stderr.write(`Uncaught ${util.inspect(error)}\n`));
  channel.on("message", (request) => (request.interrupt ? interrupt() : run(request)));
  channel.on("exit", () => process.exit(1));
  channel.postMessage({ type: "ready" });
};
