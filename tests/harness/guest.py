"""Programs that tests run inside a guest."""

from pathlib import Path


def source(name):
    return (Path(__file__).parent.parent / "system" / "guest" / name).read_text()


def python(name, *arguments):
    return ["python3", "-I", "-S", "-c", source(name), *arguments]


def node(name, *arguments):
    return ["node", "-e", source(name), *arguments]
