// Creates, runs, connects and kills with an older JavaScript SDK.
const { Sandbox } = require("e2b-2.52");

async function main() {
  const sandbox = await Sandbox.connect((await Sandbox.create()).sandboxId);
  process.stdout.write((await sandbox.commands.run("echo hi")).stdout);
  await sandbox.kill();
}

main();
