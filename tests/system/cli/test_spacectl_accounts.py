"""spacectl's sign-in, its commands for accounts and records, its manual, and its checks of a node."""

import csv
import json
import re
import stat
import subprocess
import tarfile

import pytest

from tests.harness.accounts import PASSWORD, organization_of
from tests.harness.client import unique
from tests.harness.egress import new_credential
from tests.harness.spacectl import Spacectl


@pytest.fixture
def stranger(node, tmp_path):
    with Spacectl(node.spacectl, "", "", timeout=node.patience) as spacectl:
        spacectl.environment["XDG_CONFIG_HOME"] = str(tmp_path)
        yield spacectl


def test_login_with_a_password_or_a_key(node, api, admin_ctl, stranger, tmp_path):
    email = f"{unique('user')}@example.com"
    admin_ctl.text("user", "create", email, "--org", organization_of(api), input=f"{PASSWORD}\r\n")
    assert "spacectl login" in stranger.failure("ls")
    assert "wrong" in stranger.failure("login", "--email", email, node.url, input="wrong")

    assert email in stranger.text("login", "--email", email, node.url, input=PASSWORD)
    stored = tmp_path / "spacectl/login.json"
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
    assert json.loads(stranger.text("ls", "--json")) == []
    stranger.text("passwd", input=f"{PASSWORD}\nanother long password\n")
    token = json.loads(stored.read_text())["token"]

    # The token is for its own node alone.
    stranger.environment["SPACE_API_URL"] = node.url.replace("127.0.0.1", "localhost")
    assert "spacectl login" in stranger.failure("ls")
    stranger.environment["SPACE_API_URL"] = ""

    stranger.text("logout")
    assert not stored.exists()
    assert "spacectl login" in stranger.failure("login", node.url, input=token)
    stranger.text("login", node.url, input=f"{api.key}\n")
    assert json.loads(stranger.text("whoami", "--json")) == api.get("/v1/whoami")

    admin_ctl.text("user", "set", email, "--role", "admin")
    assert re.search(f"{email} +admin", admin_ctl.text("user", "ls"))
    admin_ctl.text("user", "rm", email)
    assert "deleteUser" in admin_ctl.text("audit").splitlines()[1]


def test_scopes_limits_events_and_usage(node, api, ctl, admin_ctl):
    organization = organization_of(api)
    key = admin_ctl.text("key", "create", "reader", "--org", organization, "--scope", "events:read", "--expires", "1h")
    with Spacectl(node.spacectl, node.url, key, timeout=node.patience) as reader:
        assert "sandboxes:read" in reader.failure("ls")
        following = reader.start("events", "--follow", "--after", "0", "--json")

        admin_ctl.text("limits", "--org", organization, "sandboxes=1", "vcpu=9")
        admin_ctl.text("limits", "--org", organization, "vcpu=none")
        assert "not NAME=VALUE" in admin_ctl.failure("limits", "--org", organization, "cpus=1")
        sandbox = ctl.text("create")
        assert "quota" in ctl.failure("create")
        assert re.search(r"sandboxes +1 +1\nvcpu +1 +-", ctl.text("limits"))

        assert json.loads(reader.line(following))["data"]["sandbox_id"] == sandbox
        assert "sandbox.running" in reader.text("events")
        (record, *_) = csv.DictReader(reader.text("usage", "--csv", "--by", "month").splitlines())
        assert float(record["vcpu_seconds"]) > 0
        assert organization in admin_ctl.text("usage", "--all")

    assert ctl.text("webhook", "create", "https://hooks.test/a", "--type", "build.*").startswith("whsec_")
    assert "build.*" in ctl.text("webhook", "ls")
    ctl.text("webhook", "rm", "https://hooks.test/a")
    assert api.items("/v1/webhooks") == []


def test_looking_into_a_sandbox(ctl, sandbox):
    command = sandbox.spawn(["sleep", "600"])
    assert sandbox.id in ctl.text("show", sandbox.id)
    assert json.loads(ctl.text("stats", sandbox.id, "--json"))["memory_current"] > 0
    assert "MiB" in ctl.text("stats", sandbox.id)
    assert "running" in ctl.text("history", sandbox.id)
    assert "passwd" in ctl.text("files", sandbox.id, "/etc")
    assert "sleep 600" in ctl.text("process", "ls", sandbox.id)
    ctl.text("process", "kill", sandbox.id, command.id)
    command.wait_exited()

    ctl.text("timeout", sandbox.id, "2h")
    ctl.text("api", "PATCH", sandbox.path, '{"metadata": {"a": "b"}}')
    ctl.text("kill", sandbox.id)
    ctl.text("resize", sandbox.id, "--memory", "768")
    record = json.loads(ctl.text("api", "GET", sandbox.path))
    assert (record["idle_timeout"], record["metadata"], record["resources"]["memory_mib"]) == ("7200s", {"a": "b"}, 768)
    assert "no template" in ctl.failure("api", "GET", "/v1/templates/missing")


@pytest.fixture
def commands(stranger):
    return re.findall(r"^  ([a-z][a-z -]*?)  ", stranger.text("--help"), re.MULTILINE)


def test_help_sets_each_option_apart_from_its_meaning(stranger, commands):
    helps = [stranger.text(*command.split(), "--help") for command in commands]
    options = {line for text in helps for line in text.splitlines() if line.startswith("  --")}
    assert len(options) > 50
    assert [line for line in options if not re.match(r"  --\S+( \S+)*  +\S", line)] == []


def test_manual_and_completion_know_every_command(node, stranger, commands):
    assert len(commands) > 80
    manual = stranger.text("manual") + "\n"
    assert subprocess.run(["mandoc", "-Tlint", "-Wwarning"], input=manual, text=True, capture_output=True).stdout == ""
    assert [name for name in commands if name not in manual.replace("\\-", "-")] == []
    node.run("test -s /usr/share/man/man1/spacectl.1 -a -s /usr/share/bash-completion/completions/spacectl.bash")

    def complete(*words):
        script = (
            stranger.text("completion")
            + '\nCOMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _spacectl; echo "${COMPREPLY[@]}"'
        )
        return subprocess.run(
            ["bash", "-c", script, "-", "spacectl", *words], text=True, capture_output=True
        ).stdout.split()

    assert set(complete("")) == {name.split()[0] for name in commands}
    assert complete("webhook", "") == ["create", "ls", "rm"]
    assert complete("key", "create", "name", "--ex") == ["--expires"]


def test_doctor(node, admin_ctl, api, ctl, stranger):
    verdicts = {each["name"]: each["verdict"] for each in json.loads(ctl.text("doctor", "--json"))}
    assert {
        "connection": "ok",
        "key": "ok",
        "driver": "ok",
        "sandbox": "ok",
        "machine": "note",
    }.items() <= verdicts.items()
    assert api.sandbox_ids() == []
    assert "not a security boundary" in admin_ctl.run("doctor").stdout.decode()

    stranger.environment |= {"SPACE_API_URL": node.url, "SPACE_API_TOKEN": "e2b_" + "0" * 40}
    unwell = stranger.run("doctor")
    assert unwell.returncode == 1
    assert re.search(rb"key +problem", unwell.stdout)


def test_support_bundle_has_logs_and_no_secrets(node, admin, admin_ctl, api, ctl, tmp_path):
    secret, marker = unique("secret"), unique("marker")
    new_credential(api, secret)
    api.create(env={"TOKEN": secret}).sh(f"echo {secret}")
    line = f"{marker} {api.key} http://me:{secret}@proxy.test/?sign={secret}"
    node.run(f"echo '{line}' | systemd-cat -p warning; journalctl --sync")

    path = tmp_path / "bundle.tar.gz"
    assert "admin" in ctl.failure("node", "support-bundle", path)
    admin_ctl.text("node", "support-bundle", path)
    assert "exists" in admin_ctl.failure("node", "support-bundle", path)
    with tarfile.open(path) as bundle:
        files = {each.name.removeprefix("support-bundle/"): bundle.extractfile(each).read().decode() for each in bundle}

    assert marker in files["warnings.log"]
    assert "POST /sandboxes 202" in files["daemons.log"]
    assert "space-api.service" in files["units.txt"]
    assert json.loads(files["status.json"])["ready"]
    assert [name for name, text in files.items() if any(each in text for each in (secret, api.key, admin.key))] == []
