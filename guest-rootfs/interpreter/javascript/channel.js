// A worker thread holds the socket to the server, so that an interrupt is heard even while a cell spins.
"use strict";

const inspector = require("node:inspector");
const net = require("node:net");
const readline = require("node:readline");
const { parentPort } = require("node:worker_threads");

const PATIENCE_MS = 500;

const socket = new net.Socket({ fd: 3 });
let running = false;
let termination;

function terminateExecution() {
  const session = new inspector.Session();
  session.connectToMainThread();
  session.post("Runtime.terminateExecution", () => session.disconnect());
}

parentPort.on("message", (event) => {
  if (event.type === "done") {
    running = false;
    clearTimeout(termination);
  }
  socket.write(`${JSON.stringify(event)}\n`);
});

readline
  .createInterface({ input: socket })
  .on("line", (line) => {
    const request = JSON.parse(line);
    clearTimeout(termination);
    if (!request.interrupt) running = true;
    else if (running) termination = setTimeout(terminateExecution, PATIENCE_MS);
    parentPort.postMessage(request);
  })
  .on("close", () => process.kill(process.pid, "SIGKILL"));
