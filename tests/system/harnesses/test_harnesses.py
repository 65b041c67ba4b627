"""Evaluation harnesses and agents' SDKs, unmodified, each with a script in the place of its model."""

import json

import pytest

from tests.harness.accounts import set_limits
from tests.harness.harnesses import Harnesses

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

TASK = {
    "environment/Dockerfile": "FROM template://seed\nUSER root\nWORKDIR /app\nENV WORD=done\nCOPY given /app/\n",
    "environment/given": "given\n",
    "solution/solve.sh": "#!/bin/bash\nsleep 5; echo $WORD >>given\n",
    "tests/test.sh": '#!/bin/bash\nxargs <given | grep "given done"; echo $((1 - $?)) >/logs/verifier/reward.txt\n',
}


@pytest.fixture
def harnesses(node, api, tmp_path):
    if node.kind != "container":
        pytest.skip("the harnesses run in a container's network")
    return Harnesses(node, api.key, tmp_path)


def test_harbor_builds_a_task_and_queues_its_trials_at_the_quota(admin, api, harnesses):
    set_limits(admin, api, sandboxes=1)
    assert harnesses.harbor(TASK, "-e", "e2b", "--n-attempts=2", "--n-concurrent=2") == ["1", "1"]
    assert "waiting for a slot" in "".join(path.read_text() for path in harnesses.directory.glob("**/*.log"))


def test_inspect_scores_what_its_model_did_in_the_sandbox(harnesses):
    assert json.loads(harnesses.script("inspect", "use_inspect.py")) == {"status": "success", "scores": ["C", "C"]}


def test_an_agent_of_openais_sdk_serves_an_exposed_port(harnesses):
    result = json.loads(harnesses.script("agents", "use_openai_agents.py"))
    assert result.pop("url").startswith("https://8000-")
    assert result == {"answer": "It runs.", "page": "made by the agent\n"}
