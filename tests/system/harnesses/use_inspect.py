"""An Inspect task of two samples in E2B sandboxes, whose model calls one tool."""

import json
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox


def model(messages, *_):
    output = ModelOutput.for_tool_call("mockllm/model", "bash", {"command": "rev /tmp/question >/tmp/answer"})
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mockllm/model", "Done.")
    # Without this, Inspect would download a tokenizer.
    output.usage = ModelUsage()
    return output


@scorer(metrics=[accuracy()])
def answer_file():
    async def score(state, target):
        return Score(value=CORRECT if (await sandbox().read_file("/tmp/answer")).strip() == target.text else INCORRECT)

    return score


Path("Dockerfile").write_text("FROM template://seed\nRUN ln -s /lib/modules/.space/busybox /usr/local/bin/rev\n")
samples = [Sample("Reverse it.", target=word[::-1], files={"/tmp/question": f"{word}\n"}) for word in ("one", "other")]
task = Task(samples, solver=[use_tools(bash()), generate()], scorer=answer_file(), sandbox=("e2b", "Dockerfile"))
(log,) = eval(task, model=get_model("mockllm/model", custom_outputs=model), display="plain")
assert not log.error, log.error.traceback
print(json.dumps({"status": log.status, "scores": [sample.scores["answer_file"].value for sample in log.samples]}))
