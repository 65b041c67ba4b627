"""What users stored with an earlier release is whole and usable in this one.

Each release is built from git history, and stores one of everything on a node of its own. The tests then take that
node through an upgrade, a rollback, and a restore of the old release's backup, in this order.
"""

import base64
import hmac
import secrets
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.harness import builds, dump, inside
from tests.harness.accounts import new_key, new_user, set_limits, sign_in
from tests.harness.client import ADMIN, Client, refused
from tests.harness.egress import CREDENTIALS, NODE_SETTINGS, allowing, credential_rule, curl, new_credential
from tests.harness.internet import Internet
from tests.harness.node import REPO, Node
from tests.harness.recovery import Recoverable
from tests.harness.release import EARLIER_RELEASES, built_from_history
from tests.harness.servers import Servers
from tests.harness.spacectl import Spacectl
from tests.harness.tokens import ALL, Tokens, create_through_e2b, e2b_id, revoke
from tests.harness.wait import wait_for
from tests.harness.workspace import serve_ports

PASSPHRASE = "correct horse battery"
LISTS = {
    "/v1/sandboxes": ("id", "name", "metadata", "template", "allocated", "auto_lifecycle", "volume_mounts"),
    "/v1/template-releases": None,
    CREDENTIALS: ("credential_reference_id", "name", "created_at"),
    "/v1/webhooks": ("id", "url", "event_types"),
}
ADMIN_LISTS = {
    f"{ADMIN}/users": None,
    f"{ADMIN}/api-keys": ("id", "organization_id", "name", "role", "prefix", "scopes", "expires_at", "created_at"),
    f"{ADMIN}/organizations": ("id", "name", "limits", "created_at"),
}


def spacectl(node):
    return Spacectl(node.spacectl, node.url, node.admin_key, timeout=600).with_passphrase(PASSPHRASE)


def records(old):
    """What the API lists, without what changes by itself, and without the stock templates, which a release replaces."""
    found = {
        path: [{name: item[name] for name in fields or item} for item in api.items(path) if not item.get("shared")]
        for api, lists in [(old.api, LISTS), (old.admin, ADMIN_LISTS)]
        for path, fields in lists.items()
    }
    found["checkpoints"] = old.running.checkpoints()
    found["policy"] = old.api.get(f"{old.running.path}/network-policy")
    found["limits"] = old.api.get("/v1/limits")["limits"]
    return found


def store_one_of_everything(node, directory):
    admin = Client(node, node.admin_key)
    api = admin.new_tenant()
    old = SimpleNamespace(node=node, admin=admin, api=api, backup=directory / "node.backup")
    old.secret, old.literal = (f"sk-{secrets.token_hex(16)}" for _ in range(2))

    set_limits(admin, api, sandboxes=50)
    old.reader, old.other_key = new_key(admin, api, scopes=["sandboxes:read"]), new_key(admin, api)
    old.user = new_user(admin, api)
    old.signed_in = sign_in(node, old.user["email"])
    old.credential = new_credential(api, old.secret, name="stored")
    builds.start(api, "stored", dockerfile="FROM template://seed\nRUN echo built >/tmp/built").succeeded()
    old.volume = api.call("POST", "/v1/volumes", {"size_mib": 64}, status=202)["target_id"]

    policy = allowing("api.test", network_credential_rules=[credential_rule(old.credential)])
    old.running = api.create(name="running", metadata={"a": 1}, env={"WORD": "given"}, network_policy=policy)
    old.suspended = api.create(volume_mounts=[{"volume_id": old.volume, "mount": "/data"}])
    rules = {"api.test": [{"transform": {"headers": {"Authorization": old.literal}}}]}
    old.through_e2b = create_through_e2b(
        api, network={"allowOut": ["api.test"], "denyOut": ["0.0.0.0/0"], "rules": rules}
    )

    old.running.sh("echo early | tee file /dev/shm/file")
    old.running.checkpoint(label="early")
    old.running.sh("echo late | tee file /dev/shm/file; sync")
    old.through_e2b.sh("echo snapshot >/dev/shm/file")
    old.snapshot = api.call("POST", f"/sandboxes/{e2b_id(old.through_e2b)}/snapshots", {}, status=201)["snapshotID"]
    serve_ports(old.suspended)
    old.tokens = Tokens(api, old.suspended, old.volume)
    assert old.tokens.working() == ALL

    # Those calls are answered before their processes start, and a start that the suspend overtook would undo it.
    old.suspended.sh("echo asleep | tee /data/file /dev/shm/file")
    old.suspended.act("suspend")

    old.webhook = api.call(
        "POST", "/v1/webhooks", {"url": "https://api.test/hook", "event_types": ["sandbox.paused"]}, status=201
    )
    old.records = records(old)
    spacectl(node).text("node", "backup", old.backup)
    node.wait_ready()
    assert old.suspended.state == "suspended"
    return old


# A release takes five minutes. tests/sql upgrades the databases of all, so those in between may wait for a slow run.
OLDEST, *BETWEEN, NEWEST = EARLIER_RELEASES
RELEASES = [OLDEST, *(pytest.param(release, marks=pytest.mark.slow) for release in BETWEEN), NEWEST]


@pytest.fixture(scope="module", params=RELEASES)
def old(request, tmp_path_factory):
    tree = built_from_history(request.param)
    with Node(tree=tree) as node:
        stored = store_one_of_everything(node, tmp_path_factory.mktemp("release"))
        stored.tree, stored.release = tree, request.param
        node.move_to(REPO)
        yield stored
        stored.backup.unlink()


@contextmanager
def internet(old, directory):
    with Internet(old.node) as network, Servers(network, directory) as servers:
        old.admin.call("PUT", NODE_SETTINGS, {"trusted_cas": servers.ca.read_text()})
        yield servers


def check_accounts(old):
    assert old.signed_in.get("/v1/whoami")["user_id"] == old.user["id"]
    assert sign_in(old.node, old.user["email"]).sandbox_ids() == old.reader.sandbox_ids()
    refused(old.reader.try_create(), 403, scope="sandboxes:write")


def check_sandboxes_and_tokens(old):
    assert old.suspended.state == "suspended"
    assert old.tokens.working() == ALL
    assert old.suspended.sh("cat /data/file /dev/shm/file") == "asleep\nasleep"
    assert old.running.sh("echo $WORD; cat file") == "given\nlate"


def check_copies(old):
    for copy, path, content in [
        (old.api.create(template="stored"), "/tmp/built", "built"),
        (old.api.create(template=None, snapshot_id=old.running.checkpoints()[0]["id"]), "/dev/shm/file", "early"),
        (create_through_e2b(old.api, old.snapshot), "/dev/shm/file", "snapshot"),
    ]:
        assert copy.sh(f"cat {path}") == content
        copy.delete()


def check_secrets(old, directory):
    with internet(old, directory) as world:
        for sandbox in (old.running, old.through_e2b):
            curl(sandbox, "https://api.test")
        assert [each.headers["authorization"] for each in world.web.requests] == [f"Bearer {old.secret}", old.literal]

        world.reset()
        old.running.act("pause")
        (request,) = old.api.wait_for(lambda: world.web.requests, "the webhook's delivery")
        old.running.act("resume")
    signed = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
    signature = hmac.digest(base64.b64decode(old.webhook["secret"].removeprefix("whsec_")), signed, "sha256")
    assert request.headers["webhook-signature"] == "v1," + base64.b64encode(signature).decode()

    assert old.api.get(f"{CREDENTIALS}/{old.credential}")["hosts"] == ["api.test"]
    hidden = {f"token {number}": text for number, text in enumerate(old.tokens.texts)}
    dump.wait_until_sealed(old.node, hidden | {"header": old.literal, "webhook": old.webhook["secret"]})


def test_upgrade_keeps_records_and_accounts(old):
    assert records(old) == old.records
    check_accounts(old)


def test_upgrade_keeps_sandboxes_their_memory_and_the_tokens_that_clients_hold(old):
    old.running.wait_state("running")
    assert old.running.sh("cat /dev/shm/file") == "late"
    check_sandboxes_and_tokens(old)


def test_an_earlier_agent_recovers_commands_and_takes_no_input_that_it_could_double(old):
    command = Recoverable(old.running, "cat; echo ended", stdin=True).start()
    assert "older release" in command.ask("input", b"x", seq=1)["message"]
    assert command.ask("close_stdin")["type"] == "control_accepted"
    assert command.finish("start") == (b"ended\n", 0)


def test_upgrade_keeps_templates_checkpoints_and_snapshots(old):
    check_copies(old)


def test_upgrade_keeps_secrets_and_webhooks_and_seals_them(old, tmp_path):
    check_secrets(old, tmp_path)
    assert old.tokens.working() == ALL


def test_old_tokens_end_with_any_old_key_that_could_have_obtained_them(old):
    new = Tokens(old.api, old.suspended, old.volume)
    revoke(old.admin, old.reader)
    revoke(old.admin, new_key(old.admin, old.api))
    assert old.tokens.working() == ALL

    # Later releases record which key obtained a token, so another key's end does not concern it.
    revoke(old.admin, old.other_key)
    assert (old.tokens.working(), new.working()) == (set() if old.release == "deef50d" else ALL, ALL)


def test_earlier_release_runs_again_after_a_rollback_and_hands_its_work_back(old):
    made_by_new = old.api.create()
    made_by_new.sh("echo new >/dev/shm/file")

    old.node.move_to(old.tree)
    assert made_by_new.sh("cat /dev/shm/file") == "new"
    made_by_old = old.api.create()
    token = old.api.get(f"/sandboxes/{e2b_id(made_by_old)}")["envdAccessToken"]

    old.node.move_to(REPO)
    assert Client(old.node, None).request("GET", "/envs", headers={"X-Access-Token": token}).ok
    dump.wait_until_sealed(old.node, {"token": token})


def test_its_backup_is_restored_whole(old, tmp_path):
    spacectl(old.node).text("node", "restore", "--erase", old.backup)
    jobs = "systemctl list-units --no-legend 'space-admin@*'"
    wait_for(lambda: inside.output(old.node, jobs) == "", "the restore to end", timeout=old.node.patience)
    old.node.wait_ready()

    for sandbox in (old.running, old.through_e2b):
        sandbox.wait_state("stopped")
        sandbox.act("start")
    assert records(old) == old.records
    check_accounts(old)
    check_sandboxes_and_tokens(old)
    check_copies(old)
    check_secrets(old, tmp_path)
