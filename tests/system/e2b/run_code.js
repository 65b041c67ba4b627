// Drives the code interpreter of the sandbox named on the command line, and prints what it saw.
const { Sandbox } = require("@e2b/code-interpreter");

async function main(sandboxId) {
  const sandbox = await Sandbox.connect(sandboxId);
  const streamed = [];
  const onStdout = ({ line }) => streamed.push(line);

  const plot = await sandbox.runCode('import matplotlib.pyplot as plt; print("é"); plt.bar(["a"], [kept]);', {
    onStdout,
  });
  const failure = await sandbox.runCode("1 / 0");
  const timeout = await sandbox.runCode("while True: pass", { timeoutMs: 1500 }).catch((error) => error.name);

  const context = await sandbox.createCodeContext({ language: "bash", cwd: "/tmp" });
  const where = await sandbox.runCode("echo $PWD $WORD", { context, envs: { WORD: "hi" } });
  await sandbox.removeCodeContext(context);

  return {
    streamed,
    png: plot.results[0].png.slice(0, 5),
    bars: plot.results[0].chart.elements,
    error: failure.error.name,
    timeout,
    kept: (await sandbox.runCode("kept")).text,
    where: where.logs.stdout,
  };
}

main(process.argv[2]).then((seen) => console.log(JSON.stringify(seen)));
