"""The programs that a node ships are built with the compiler's protections."""

import subprocess

import pytest

PROGRAMS = "usr/lib/space"


def inspect(node, name, *command):
    if node.kind != "container":
        pytest.skip("the programs are read from a container's root")
    return subprocess.run([*command, node.root / PROGRAMS / name], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", ["space-agent", "space-init"])
def test_static_program_is_loaded_at_a_random_address(node, name):
    headers = inspect(node, name, "readelf", "--file-header", "--program-headers")
    assert "DYN (Position-Independent Executable file)" in headers
    assert "INTERP" not in headers


@pytest.mark.parametrize("name", ["space-api", "space-hostd", "space-gateway", "space-agent"])
def test_indirect_branches_have_landing_pads(node, name):
    assert "endbr64" in inspect(node, name, "objdump", "--disassemble=main")
