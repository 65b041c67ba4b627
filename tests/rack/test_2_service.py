"""Three nodes as one service."""

import io
import os
import tarfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

from tests.harness import builds, inside
from tests.harness.accounts import new_key
from tests.harness.client import Client, Sandbox, refused
from tests.harness.egress import allowing, credential_rule, new_credential
from tests.harness.rack import await_stored, condition, through
from tests.harness.store import damaged, first_object
from tests.harness.tokens import e2b_id, revoke, signed_path
from tests.harness.workspace import Files

COUNTER = """
count() { sleep 0.2; i=$((i + 1)); echo $i; }
i=0; count; until [ -e moved ]; do count; done; count; count; count; count
"""


def test_created_through_one_run_on_another_and_streamed_through_a_third(rack, api):
    _, b, c = rack.nodes
    sandbox = api.create(node_id=b.id)
    assert (rack.home(sandbox), sandbox.uuid in b.vms()) == (b, True)

    remote = through(c, sandbox)
    assert len(remote.run("head -c 5000000 /dev/urandom").stdout) == 5_000_000
    content = os.urandom(3_000_000)
    Files(remote).write("blob", content)
    assert Files(sandbox).download("blob") == content

    remote.spawn("python3 -u -m http.server 8000", through="stdout")
    address = remote.api.call("POST", f"{sandbox.path}/ports/8000/open", {"visibility": "public"})["exposure"][
        "path_url"
    ]
    assert Client(c, None).request("GET", "/" + address.split("/", 3)[3].rstrip("/") + "/blob").content == content

    tenant = rack.nodes[0].admin.new_tenant()
    refused(tenant.try_create(node_id=b.id), 403, field="node_id")


def test_a_repeat_through_another_node_waits_for_the_first_request(rack, api):
    a, b, c = rack.nodes
    sandbox = api.create(node_id=b.id)
    key = {"Idempotency-Key": "append"}

    def append(node):
        return Files(through(node, sandbox)).write("log", b"once", append=True, headers=key)

    with ThreadPoolExecutor() as pool:
        with inside.stopped_process(b, inside.vmm_pid(b, sandbox)):
            at_once = [pool.submit(append, node) for node in (a, c)]
            assert not wait(at_once, timeout=2).done
        assert [each.result() for each in at_once] == [{"bytes_written": 4}] * 2
    assert append(b) == {"bytes_written": 4}
    assert Files(sandbox).download("log") == b"once"


def test_tokens_work_on_every_node_and_end_on_all_with_their_key(rack, api):
    a, b, c = rack.nodes
    sandbox, leaked = api.create(node_id=b.id), new_key(a.admin, api)
    token = leaked.get(f"/sandboxes/{e2b_id(sandbox)}")["envdAccessToken"]
    assert Client(c, leaked.key).get(f"/sandboxes/{e2b_id(sandbox)}")["envdAccessToken"] == token
    assert Client(c, None).request("GET", signed_path(token, "/etc/passwd")).ok

    with Sandbox(Client(c, leaked.key), sandbox.id).command(["sleep", "600"]).attach() as stream:
        stream.through("process_started")
        revoke(a.admin, leaked)
        assert stream.through("closed")[-1].data["reason"] == "revoked"
    assert Client(c, None).request("GET", signed_path(token, "/etc/passwd")).status_code == 401


def test_drain_keeps_memory_streams_and_volumes(rack, api):
    a, b, c = rack.nodes
    running, first_owner = (api.create(node_id=b.id, volume_mounts=[{"size_mib": 64, "mount": "/data"}]) for _ in "ab")
    loose = first_owner.get()["volume_mounts"][0]["volume_id"]
    first_owner.sh("echo loose >/data/note")
    first_owner.delete()
    stopped = api.create(node_id=b.id)
    running.sh("echo kept >/data/note; echo secret-in-memory >/dev/shm/note")
    stopped.sh("echo on-disk >note")
    stopped.act("stop")

    with through(c, running).command(COUNTER).attach(timeout=300) as stream:
        stream.through("stdout")
        a.ctl("node", "drain", b.address)
        running.sh("touch moved")
        counted = b"".join(event.payload for event in stream if event.name == "stdout").split()
    assert len(counted) > 3
    assert [*map(int, counted)] == [*range(int(counted[0]), int(counted[0]) + len(counted))]

    assert {"state": "cordoned", "sandboxes": 0, "volumes": 0}.items() <= rack.record(b).items()
    assert b not in (rack.home(running), rack.home(stopped))
    assert (stopped.state, running.reason_for("running")) == ("stopped", "node_drained")
    assert running.sh("cat /dev/shm/note /data/note") == "secret-in-memory\nkept"
    stopped.act("start")
    assert stopped.sh("cat note") == "on-disk"
    response = api.insist(
        "POST", "/v1/sandboxes", {"template": "seed", "volume_mounts": [{"volume_id": loose, "mount": "/data"}]}
    )
    api.complete(response)
    assert Sandbox(api, response["sandbox_id"]).sh("cat /data/note") == "loose"
    a.ctl("node", "uncordon", b.id)


def test_store_gets_a_small_difference_that_it_cannot_read(rack, api):
    sandbox = api.create()
    marker = os.urandom(16).hex()
    sandbox.sh(f"head -c 2000000 /dev/urandom >noise; echo {marker} >>noise")
    assert (condition(sandbox, "stored")["status"], sandbox.get()["last_stored_at"]) == ("false", None)
    sandbox.act("stop")
    home = rack.home(sandbox)
    home.ctl("node", "drain", home.id)
    home.ctl("node", "uncordon", home.id)

    (parcel,) = rack.rows(
        "SELECT parcels.* FROM parcels JOIN snapshots ON name = 'snapshots/' || snapshots.id"
        f" WHERE sandbox_id = '{sandbox.uuid}'"
    )
    assert 2_000_000 < parcel["bytes"] < 4_000_000
    assert marker.encode() not in rack.store.read(first_object(parcel["id"]))
    assert sandbox.get()["last_stored_at"]


def test_placement_spreads_and_respects_a_cordon(rack, api):
    a, b, _ = rack.nodes
    a.ctl("node", "cordon", b.id)
    body = {"sandboxes": [{"template": "seed"}] * 6}
    homes = Counter(map(rack.home, api.started(api.call("POST", "/v1/sandboxes:batch_create", body, status=202))))
    assert set(homes) == set(rack.nodes) - {b}

    for node in homes:
        a.ctl("node", "cordon", node.id)
    assert "no node of the rack is ready" in refused(api.try_create(), 503)["message"]
    for node in rack.nodes:
        a.ctl("node", "uncordon", node.id)


def test_template_built_once_runs_everywhere(rack, api):
    _, b, c = rack.nodes
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo("greeting")
        entry.size = 5
        tar.addfile(entry, io.BytesIO(b"hello"))
    context = builds.upload(Client(c, api.key), archive.getvalue())
    steps = "FROM template://seed\nCOPY greeting /etc/"
    builds.start(Client(b, api.key), "everywhere", dockerfile=steps, context_sha256=context).succeeded()

    api.wait_for(lambda: not any(each["unstored_snapshots"] for each in rack.describe()["nodes"]), "the uploads")
    for node in rack.nodes:
        assert api.create(template="everywhere", node_id=node.id).sh("cat /etc/greeting") == "hello"


def test_egress_changes_and_secrets_hold_on_every_node(rack, api):
    _, b, c = rack.nodes
    credential = new_credential(Client(c, api.key), "sealed-on-c")
    policy = allowing("api.test", network_credential_rules=[credential_rule(credential)])
    sandbox = api.create(node_id=b.id, network_policy=policy)
    sandbox.run("getent hosts denied.test")
    assert "was not sealed" not in b.journal(300)

    path = f"/v1/credential-references/{credential}"
    with inside.stopped_process(b, inside.main_pid(b, "space-link")):
        assert (
            "may not be enforced yet"
            in refused(api.request("PATCH", path, {"secret": "rotated-secret"}), 503)["message"]
        )
    api.call("PATCH", path, {"secret": "rotated-secret"})


def test_damaged_object_is_named_and_then_mended_by_the_node_that_has_it(rack, api):
    a, b, _ = rack.nodes
    sandbox = api.create(node_id=b.id)
    sandbox.sh("echo intact >/dev/shm/note")
    sandbox.act("suspend")

    def damage():
        await_stored(sandbox)
        (key,) = (first_object(row["id"]) for row in rack.parcels_in_use())
        rack.store.write(key, damaged(rack.store.read(key)))
        return key

    key = damage()
    a.ctl("node", "cordon", b.id)
    b.run("systemctl stop space-worker.socket space-worker")
    try:
        message = refused(Files(sandbox).attempt("stat", path="/dev/shm/note"), 503)["message"]
        assert message == f"the sandbox could not be woken: the store's object {key} is damaged"
    finally:
        b.run("systemctl start space-worker")

    # The scrub finds what no wake has asked for, and the same bytes come back.
    await_stored(sandbox)
    whole = rack.store.read(key)
    rack.store.remove(key)
    a.ctl("rack", "scrub")
    api.wait_for(lambda: key in rack.store.keys(key.rpartition("/")[0]), "the scrub to mend it", interval=0.5)
    assert rack.store.read(key) == whole

    api.wait_for(lambda: rack.describe()["store"]["parcels_to_scrub"] == 0, "the scrub to end", interval=0.5)
    assert rack.describe()["store"]["damaged_parcels"] == 0
    assert damage() == key
    assert sandbox.sh("cat /dev/shm/note") == "intact"
    assert rack.home(sandbox) != b
    assert "is damaged" in rack.home(sandbox).journal(300)
    a.ctl("node", "uncordon", b.id)


def test_without_the_store_a_drain_stops_and_harms_nothing(rack, api):
    a, b, _ = rack.nodes
    sandbox = api.create(node_id=b.id)
    sandbox.sh("echo here >/dev/shm/note")
    rack.store.kill()
    try:
        assert "the store does not answer" in a.refusal("node", "drain", b.id)
        assert (sandbox.sh("cat /dev/shm/note"), rack.home(sandbox)) == ("here", b)
        sandbox.act("suspend")
        api.wait_for(lambda: rack.record(b)["store_problem"], "the problem to show")
        assert condition(sandbox, "stored")["status"] == "false"
    finally:
        rack.store.start()
    await_stored(sandbox)
    a.ctl("node", "uncordon", b.id)


def test_rolling_upgrade_stops_at_the_first_failure(rack):
    """A container cannot be upgraded. A node that has the database comes last."""
    a, b, _ = rack.nodes
    first = a if rack.managed else b
    message = a.refusal("rack", "upgrade", f"http://{rack.switch.address}/release.tar")
    assert "this one is a container" in message
    assert f"stopped at {first.address}" in message
    rack.await_states(dict.fromkeys(rack.nodes, "ready") | {first: "cordoned"})
    a.ctl("node", "uncordon", first.id)


def test_deleted_organization_leaves_nothing_on_any_node_or_in_the_store(rack):
    a, b, c = rack.nodes
    organization = a.ctl("org", "create", "leaving")
    tenant = Client(a, a.ctl("key", "create", "leaving", "--role", "admin", "--org", organization))
    tenant.call("POST", "/v1/volumes", {"size_mib": 64}, status=202)
    sandbox = tenant.create(node_id=b.id)

    c.ctl("org", "suspend", organization)
    for node in rack.nodes:
        refused(Client(node, tenant.key).request("GET", sandbox.path), 403, reason="organization_suspended")
    stored = f"SELECT id FROM snapshots WHERE sandbox_id = '{sandbox.uuid}' AND stored_at IS NOT NULL"
    tenant.wait_for(lambda: rack.rows(stored), "the store to have it", interval=0.5)

    c.ctl("org", "rm", organization, "--erase")
    rack.await_nothing_left()
