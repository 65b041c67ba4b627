"""Programs that tests run inside a guest."""

from pathlib import Path


def source(name):
    return (Path(__file__).parent.parent / "system" / "guest" / name).read_text()


def python(name, *arguments):
    return ["python3", "-I", "-S", "-c", source(name), *arguments]


def node(name, *arguments):
    return ["node", "-e", source(name), *arguments]


def start_adder(sandbox):
    """Leaves a process that has x=41 in its memory, and nowhere else."""
    sandbox.sh("mkfifo /tmp/in /tmp/out")
    return sandbox.spawn("x=41; while read i </tmp/in; do x=$((x + i)); echo $x >/tmp/out; done")


def add(sandbox, number):
    """Has that process add to x, and returns the sum."""
    return int(sandbox.sh(f"echo {number} >/tmp/in; cat /tmp/out", timeout="60s"))
