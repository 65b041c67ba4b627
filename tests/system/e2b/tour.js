// Takes the JavaScript SDK through each part of the API.
const assert = require("node:assert/strict");
const { Sandbox, Template, Volume } = require("e2b");

async function commands(sandbox) {
  assert.equal((await sandbox.commands.run("echo $WORD")).stdout, "hi\n");
  await assert.rejects(sandbox.commands.run("exit 3"), { exitCode: 3 });

  const reader = await sandbox.commands.run("cat", { background: true, stdin: true });
  await sandbox.commands.sendStdin(reader.pid, "é€");
  await sandbox.commands.closeStdin(reader.pid);
  assert.equal((await reader.wait()).stdout, "é€");

  let screen = "";
  const terminal = await sandbox.pty.create({ cols: 91, rows: 19, onData: (data) => (screen += Buffer.from(data)) });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(screen, /19 91/);
}

async function files(sandbox) {
  await sandbox.files.makeDir("watched");
  let noticed;
  const event = new Promise((resolve) => (noticed = resolve));
  const watch = await sandbox.files.watchDir("watched", noticed);
  await sandbox.files.write([
    { path: "watched/é 100%", data: "one" },
    { path: "other", data: "two" },
  ]);
  assert.equal((await event).name, "é 100%");
  await watch.stop();

  assert.equal(await (await fetch(await sandbox.downloadUrl("watched/é 100%"))).text(), "one");
  await assert.rejects(sandbox.files.read("missing"), /NotFound/);
}

async function main() {
  await Template.build(Template().fromTemplate("base").runCmd("echo built >built"), "from-js", { cpuCount: 1 });
  const volume = await Volume.create("from-js");
  const sandbox = await Sandbox.create("from-js", { envs: { WORD: "hi" }, volumeMounts: { "/data": volume } });
  await commands(sandbox);
  await files(sandbox);
  await sandbox.commands.run("cp built /data/");

  assert.equal(await sandbox.pause(), true);
  assert.equal(await sandbox.isRunning(), false);
  assert.equal((await Sandbox.list().nextItems())[0].state, "paused");
  const again = await Sandbox.connect(sandbox.sandboxId);
  assert.equal(await again.files.read("other"), "two");
  assert.ok((await again.getMetrics()).length > 0);
  await again.kill();
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  assert.equal(await volume.readFile("/built"), "built\n");
  console.log("toured");
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
