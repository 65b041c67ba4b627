"""Root in a guest can replace the agent. That must harm nothing but its own sandbox."""

import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import guest, inside
from tests.harness.client import refused
from tests.harness.wait import parallel

pytestmark = pytest.mark.vm

# Each misbehaviour, and the actions that must succeed in spite of it.
CASES = [
    ("garbage", ["suspend"]),
    ("flood", ["pause", "suspend"]),
    ("stall", ["pause", "suspend"]),
    ("stall", ["kill"]),
    ("giant", []),
]


def attach_for_a_while(sandbox, mode):
    with contextlib.suppress(TimeoutError), sandbox.command(["true"]).attach(timeout=10) as stream:
        if stream.refusal:
            assert stream.status >= 500, stream.refusal
            return
        names = [event.name for event in itertools.islice(stream, 100)]
        assert "process_exited" not in names
        if mode == "flood":
            assert "stdout" in names
            # The flood goes on, and now nobody reads it.
            time.sleep(5)


def suffer(sandbox, mode, actions):
    api = sandbox.api
    # The garbage comes in eight kinds, one per connection.
    for _ in range(8 if mode == "garbage" else 1):
        response = api.request("GET", f"{sandbox.path}/processes")
        assert response.status_code >= 500, f"{mode}: {response.status_code} {response.text[:200]}"
        error = refused(response, 503 if mode == "stall" else response.status_code)
        assert error["message"].isprintable()
    for action in actions:
        sandbox.act(action)
    sandbox.delete()
    assert inside.vmm_pid(api.node, sandbox) is None


def test_mock_agent_harms_only_its_own_sandbox(node, api):
    cases = CASES[:3] if node.kind == "vm" else CASES
    neighbour = api.create()
    neighbour_vmm = inside.vmm_pid(node, neighbour)

    def subvert(case):
        sandbox = api.create()
        assert sandbox.processes() == []
        guest.replace_agent(sandbox, "mock_agent.py", case[0])
        return sandbox

    def torment(sandbox, case):
        attach_for_a_while(sandbox, case[0])
        suffer(sandbox, *case)

    hostile = parallel(subvert, cases, workers=2)
    with inside.memory_growth(node) as growth, ThreadPoolExecutor(len(cases)) as pool:
        futures = [pool.submit(torment, sandbox, case) for sandbox, case in zip(hostile, cases, strict=True)]
        for turn in range(300):
            assert neighbour.sh(["echo", str(turn)]) == str(turn)
            if turn == 2:
                neighbour.act("pause")
                api.create().delete()
            if all(future.done() for future in futures):
                break
            time.sleep(2)
        for future in futures:
            future.result()

    assert max(growth.values()) < 8, growth
    assert inside.vmm_pid(node, neighbour) == neighbour_vmm
    assert "\x1b" not in inside.output(node, "journalctl --all -o cat -n 2000 -u 'space-*'")
