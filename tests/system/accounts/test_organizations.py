"""What an admin can do to another organization: see and stop its sandboxes, and rename, suspend and delete it."""

import contextlib
import json

from tests.harness import builds, inside
from tests.harness.accounts import new_key, new_user, organization_of, sign_in, try_sign_in
from tests.harness.client import ADMIN, bare, refused, unique, unknown_id
from tests.harness.egress import new_credential
from tests.harness.tokens import ALL, Tokens, port_path, read_head, send, still_open, visit
from tests.harness.workspace import EVERYWHERE, ON_IPV4_LOOPBACK, RAW_ECHO, serve_ports

ORGANIZATIONS = f"{ADMIN}/organizations"


def test_admin_lists_and_stops_a_tenants_sandbox(admin, api, sandbox, admin_ctl):
    organization = organization_of(api)
    assert sandbox.id not in admin.sandbox_ids()
    assert sandbox.id in admin_ctl.text("org", "ps")
    (listed,) = json.loads(admin_ctl.text("org", "ps", "--org", organization, "--json"))
    assert (listed["id"], listed["organization_id"]) == (sandbox.id, organization)
    refused(api.request("GET", f"{ADMIN}/sandboxes"), 403)
    refused(admin.request("GET", f"{ADMIN}/sandboxes/{unknown_id('sbx')}"), 404)

    admin_ctl.text("org", "stop", sandbox.id)
    assert sandbox.state == admin.get(f"{ADMIN}/sandboxes/{sandbox.id}")["state"] == "stopped"
    record = admin.get(f"{ADMIN}/audit-log", limit=1)["data"][0]
    assert (record["action"], record["organization_id"]) == ("stopSandbox", organization_of(admin))


def test_rename_and_what_would_lock_the_operator_out(admin, admin_ctl):
    tenant, name = admin.new_tenant(), unique("renamed")
    path, own = f"{ORGANIZATIONS}/{organization_of(tenant)}", f"{ORGANIZATIONS}/{organization_of(admin)}"
    admin_ctl.text("org", "rename", organization_of(tenant), name)
    assert tenant.get("/v1/whoami")["organization_name"] == name
    refused(admin.request("PATCH", path, {"name": admin.get(own)["name"]}), 409, field="name")

    assert "your own" in refused(admin.request("POST", f"{own}:suspend"), 412)["message"]
    deputy = new_key(admin, tenant, role="admin", expires_in="1h")
    assert "admin-key" in refused(deputy.request("DELETE", f"{own}?erase=true"), 412)["message"]

    admin_ctl.text("org", "rm", name)
    refused(admin.request("GET", path), 404)
    refused(deputy.request("GET", "/v1/whoami"), 401)


def files_in_pool(node):
    return inside.output(node, f"cd {inside.POOL}; ls -d machines/* snapshots/* volumes/* blobs/* || true").split()


def test_suspension_loses_nothing_and_deletion_leaves_nothing(node, admin, admin_ctl, base_snapshot):
    api = admin.new_tenant()
    organization, user = organization_of(api), new_user(admin, api)
    session = sign_in(node, user["email"])
    volume = api.call("POST", "/v1/volumes", {"size_mib": 64}, status=202)["target_id"]
    sandbox = api.create(volume_mounts=[{"volume_id": volume, "mount": "/data"}])
    serve_ports(sandbox)
    sandbox.sh("echo kept >/dev/shm/note")
    tokens = Tokens(api, sandbox, volume)
    for port in (RAW_ECHO, ON_IPV4_LOOPBACK):
        api.call("POST", f"{sandbox.path}/ports/{port}/open", {"visibility": "public"})

    key = {"Authorization": f"Bearer {api.key}", "Accept": "text/event-stream"}
    requests = {
        "key": ("/v1/events", key),
        "token": (f"{port_path(sandbox, EVERYWHERE)}/endless", {"X-Space-Port-Token": tokens.port}),
        "visitor": (port_path(sandbox, RAW_ECHO), {"Connection": "Upgrade", "Upgrade": "tcp"}),
    }
    with contextlib.ExitStack() as stack:
        streams = {name: stack.enter_context(send(node, "GET", *request)) for name, request in requests.items()}
        assert {read_head(each).split()[1] for each in streams.values()} == {b"101", b"200"}

        admin_ctl.text("org", "suspend", organization)
        assert admin.get(f"{ADMIN}/sandboxes/{sandbox.id}")["state"] in ("paused", "suspending", "suspended")
        assert still_open(streams, 1) == set()

    for response in (api.try_create(), session.request("GET", "/v1/whoami"), try_sign_in(node, user["email"])):
        refused(response, 403, reason="organization_suspended")
    assert visit(sandbox, ON_IPV4_LOOPBACK).status_code == 502
    assert tokens.working(refusals={401, 403, 502}) == set()
    admin.wait_for(lambda: admin.get(f"{ADMIN}/sandboxes/{sandbox.id}")["state"] == "suspended", "the save")

    admin_ctl.text("org", "resume", organization)
    assert sandbox.reason_for("suspended") == "organization_suspended"
    assert sandbox.sh("cat /dev/shm/note") == "kept"
    assert (tokens.working(), visit(sandbox, ON_IPV4_LOOPBACK).status_code) == (ALL, 200)
    session.get("/v1/whoami")

    new_credential(api, "a secret of the deleted")
    builds.upload(api, b"an upload of the deleted")
    plain = api.create()
    ids = [bare(organization), sandbox.uuid, volume, plain.uuid, bare(plain.checkpoint(snapshot_type="disk"))]
    ids += inside.sql(node, f"SELECT id FROM blobs WHERE organization_id = '{ids[0]}'").split()
    ids += inside.sql(node, f"SELECT id FROM snapshots WHERE sandbox_id = '{sandbox.uuid}'").split()

    def traces():
        dump = "cd /; runuser -u postgres -- pg_dump --data-only --exclude-table=audit_log space"
        lines = [*inside.output(node, dump).splitlines(), *files_in_pool(node)]
        return [line[:200] for line in lines if any(each in line for each in ids)]

    assert f"volumes/{volume}" in traces()
    assert "2 sandboxes, 1 volumes and 1 templates" in admin_ctl.failure("org", "rm", organization)
    assert api.get("/v1/whoami"), "a deletion that is refused suspends nothing"
    admin_ctl.text("org", "rm", organization, "--erase")
    admin.wait_for(traces, "its last traces to go", until=lambda left: not left, interval=1)

    actions = [each["action"] for each in admin.items(f"{ADMIN}/audit-log") if organization in each["path"]]
    assert actions == ["deleteOrganization", "deleteOrganization", "resumeOrganization", "suspendOrganization"]
