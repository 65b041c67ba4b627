"""Tests of the real image, on emulated servers. The tests of a module share a machine, and run in order."""

import shutil

import pytest

from tests.harness.appliance import Appliance
from tests.harness.release import HAS_FIRECRACKER, Release, new_update_key

MACHINES = []


def pytest_terminal_summary(terminalreporter):
    if not HAS_FIRECRACKER:
        terminalreporter.write_line(
            "This build has no Firecracker: the appliance ran its sandboxes on QEMU, with its KVM."
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    for machine in MACHINES if report.failed else ():
        if machine.is_on:
            report.sections.append((f"machine {machine.directory.name}", machine.journal(80)))
    return report


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    """Builds a release of a given version. All are signed with one key."""
    directory = tmp_path_factory.mktemp("releases")
    key = new_update_key(directory / "update.pem")
    yield lambda version, **variables: Release(directory, version, key, **variables)
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def release(releases):
    return releases("1.0")


@pytest.fixture(scope="module")
def new_machine(tmp_path_factory):
    def make(name, **options):
        MACHINES.append(Appliance(tmp_path_factory.mktemp(name), **options))
        return MACHINES[-1]

    yield make
    while MACHINES:
        MACHINES.pop().discard()
