"""Programs that tests run inside a guest."""

from pathlib import Path

from tests.harness import inside

AGENT_PORT = 49982
ESTABLISHED = "01"


def source(name):
    return (Path(__file__).parent.parent / "system" / "guest" / name).read_text()


def python(name, *arguments):
    return ["python3", "-I", "-S", "-c", source(name), *arguments]


def node(name, *arguments):
    return ["node", "-e", source(name), *arguments]


def replace_agent(sandbox, name, *arguments):
    """Runs a program that takes the agent's port, and waits until no kept connection leads to the real agent."""
    its_node = sandbox.api.node
    sandbox.sh(python(name, *arguments), user="root")
    table = f"/proc/{inside.vmm_pid(its_node, sandbox)}/net/tcp"
    sandbox.api.wait_for(
        lambda: f":{AGENT_PORT:X} {ESTABLISHED} " not in inside.output(its_node, f"cat {table}"),
        "the connections to the agent to close",
    )


def start_adder(sandbox):
    """Leaves a process that has x=41 in its memory, and nowhere else."""
    sandbox.sh("mkfifo /tmp/in /tmp/out")
    return sandbox.spawn("x=41; while read i </tmp/in; do x=$((x + i)); echo $x >/tmp/out; done")


def add(sandbox, number):
    """Has that process add to x, and returns the sum."""
    return int(sandbox.sh(f"echo {number} >/tmp/in; cat /tmp/out", timeout="60s"))
