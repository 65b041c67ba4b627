"""A template that boots with systemd. Its image has the systemd of this machine's tools."""

import io
import re
import subprocess
import tarfile

import pytest

from tests.harness import builds
from tests.harness.registry import busybox_layer, image_archive, tar_of

PROGRAMS = ["/usr/lib/systemd/systemd", "/usr/lib/systemd/systemd-executor", "/usr/bin/systemctl"]
UNIT = b"""
[Unit]
DefaultDependencies=no
[Service]
ExecStart=/bin/sh -c 'while :; do date +%%s >>/run/ticks; sleep 0.2; done'
[Install]
WantedBy=multi-user.target
"""


def systemd_layer():
    libraries = subprocess.run(["ldd", *PROGRAMS], check=True, stdout=subprocess.PIPE, text=True).stdout
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for path in {*PROGRAMS, *re.findall(r"(/\S+) \(0x", libraries)}:
            tar.add(path)
    return archive.getvalue()


@pytest.fixture(scope="module")
def template(tenant):
    files = {"lib/systemd": "/usr/lib/systemd", "usr/lib/systemd/system/ticker.service": UNIT}
    files["usr/lib/systemd/system/multi-user.target"] = b"[Unit]\nAllowIsolate=yes\n"
    archive = builds.upload(tenant, image_archive([busybox_layer(), systemd_layer(), tar_of(files)]))
    steps = [{"run": {"command": "systemctl enable --now ticker && systemctl is-active ticker"}}]
    recipe = {"origin": {"from_archive": {"blob_sha256": archive}}, "steps": steps}
    assert "active" in builds.start(tenant, "with-systemd", recipe=recipe, systemd=True).succeeded().log
    return "with-systemd"


def assert_ticks(sandbox):
    assert sandbox.sh("cat /proc/1/comm; systemctl is-active ticker").split() == ["systemd", "active"]
    before = sandbox.sh("wc -l </run/ticks")
    sandbox.api.wait_for(lambda: sandbox.sh("wc -l </run/ticks") != before, "a tick")
    return sandbox.sh("systemctl show --value --property=InvocationID ticker")


@pytest.mark.vm
def test_enabled_units_run_through_a_suspend_and_a_fork_and_start_at_a_boot(tenant, template):
    sandbox = tenant.create(template=template)
    first = assert_ticks(sandbox)
    sandbox.act("suspend")
    (child,) = sandbox.fork()
    assert assert_ticks(sandbox) == assert_ticks(child) == first
    assert child.sh("hostname") == f"sbx-{child.uuid}"

    child.sh("systemctl restart ticker")
    assert assert_ticks(child) != first
    sandbox.act("stop")
    sandbox.act("start")
    assert assert_ticks(sandbox) != first


def test_units_are_under_the_sandboxs_limits(tenant, template):
    sandbox = tenant.create(template=template, resources={"max_processes": 200})
    assert (
        sandbox.sh("cat /proc/$(systemctl show --value --property=MainPID ticker)/cgroup")
        == "0::/system.slice/ticker.service"
    )
    assert sandbox.sh("cat /sys/fs/cgroup/pids.max") == "200"
    assert 0 < int(sandbox.sh("cat /sys/fs/cgroup/memory.max")) < 512 << 20


def test_an_image_that_cannot_get_systemd_says_so(api):
    recipe = {"origin": {"from_archive": {"blob_sha256": builds.upload(api, image_archive([busybox_layer()]))}}}
    assert (
        "neither systemd nor apt-get" in builds.start(api, "bare", recipe=recipe, systemd=True).failed().result["error"]
    )
