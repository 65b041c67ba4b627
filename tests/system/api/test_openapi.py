"""The OpenAPI documents are valid, and describe what the server really does."""

import json
import re
from urllib.parse import urlsplit

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

from tests.harness import builds, recovery
from tests.harness.accounts import PASSWORD, new_user, organization_of, set_limits
from tests.harness.client import ADMIN, Client, refused, unique, unknown_id
from tests.harness.egress import CREDENTIALS, allowing, logged, new_credential
from tests.harness.tls import self_signed

DOCUMENTS = ("/openapi-m1.json", "/openapi.json", "/openapi-full.json")
METHODS = ("get", "post", "put", "patch", "delete")
SUPPORTED = {
    *(f"{verb}Sandbox" for verb in ("create", "get", "delete", "pause", "suspend", "wake")),
    *(f"{verb}Process" for verb in ("get", "signal", "kill")),
    *("listSandboxes", "getOperation", "createCommand", "listProcesses", "streamSessionEvents"),
}
# These need a machine, or take the node down. The appliance tests and the backup tests call them.
ELSEWHERE = {
    *(f"{verb}Node" for verb in ("upgrade", "rollBack", "reboot", "powerOff", "reset", "restore")),
    *("uploadBundle", "getJob", "confirmSettings", "getRecoveryKey", "listDisks", "changePool", "testNode"),
    # These need a rack, whose tests check their answers.
    *(f"{verb}Rack" for verb in ("get", "init", "join", "backUp")),
    *(f"{verb}Node" for verb in ("admit", "cordon", "uncordon", "drain", "fence", "remove")),
    "scrubStore",
    *("createJoinToken", "putStore", "putBackups", "deleteBackups", "moveDatabase", "keepStandby", "promoteStandby"),
}


def operations(document):
    """Yields the method, the absolute path and the description of each operation."""
    for path, item in document["paths"].items():
        for method in set(item) & set(METHODS):
            servers = item[method].get("servers") or item.get("servers") or document["servers"]
            yield method.upper(), urlsplit(servers[0]["url"]).path.rstrip("/") + path, item[method]


def operation_ids(document):
    return {operation["operationId"] for _, _, operation in operations(document)}


def resolve(document, value):
    if "$ref" not in value:
        return value
    target = document
    for part in value["$ref"].split("/")[1:]:
        target = target[part]
    return target


def validator(document, holder):
    schema = resolve(document, holder)["content"]["application/json"]["schema"]
    return Draft202012Validator({**schema, "components": document["components"]})


def describing(document, request):
    path = urlsplit(request.url).path
    for method, template, operation in operations(document):
        if method == request.method and re.fullmatch(re.sub(r"{\w+}", "[^/:]+", template), path):
            return operation
    raise AssertionError(f"{request.method} {path} is not in the document")


@pytest.fixture(scope="module")
def full(admin):
    return admin.get(DOCUMENTS[-1])


@pytest.mark.parametrize("path", DOCUMENTS)
def test_document_is_valid(admin, path):
    OpenAPIV31SpecValidator(admin.get(path)).validate()


def test_documents_nest_and_only_the_full_one_needs_a_key(node, full):
    anonymous = Client(node, None)
    supported, incubating = (operation_ids(anonymous.get(path)) for path in DOCUMENTS[:2])
    assert supported == SUPPORTED
    assert supported < incubating < operation_ids(full)
    assert "/sandboxes" in full["paths"]
    refused(anonymous.request("GET", DOCUMENTS[-1]), 401, "unauthorized")


def test_every_documented_route_exists_and_needs_credentials(node, full):
    anonymous = Client(node, None)
    for method, template, operation in operations(full):
        if operation.get("security") == []:
            continue
        path = template
        for name, prefix in [("sandbox", "sbx"), ("operation", "op"), ("session", "proc"), ("process", "proc")]:
            path = path.replace(f"{{{name}_id}}", unknown_id(prefix))
        path = re.sub(r"{\w+}", unknown_id("key"), path)
        assert anonymous.request(method, path).status_code == 401, f"{method} {template}"


def exercise_node(admin, directory):
    certificate, key = self_signed(directory, "documented.example")
    admin.get(f"{ADMIN}/node")
    admin.call("PATCH", f"{ADMIN}/node/settings", {"settings": admin.get(f"{ADMIN}/node/settings")["settings"]})
    admin.call("PUT", f"{ADMIN}/node/certificate", {"certificate": certificate.read_text(), "key": key.read_text()})
    admin.call("DELETE", f"{ADMIN}/node/certificate")
    admin.call("DELETE", f"{ADMIN}/node/recovery-key")
    admin.call("POST", f"{ADMIN}/node/pool:scrub", status=202)


def exercise_egress(admin, api):
    organization = admin.call("POST", f"{ADMIN}/organizations", {"name": unique("org")}, status=201)
    for path in (f"{ADMIN}/egress", f"{ADMIN}/organizations/{organization['id']}/egress"):
        admin.call("PUT", path, {"ceiling": allowing("a.test:443", profiles=["pypi"])})
        admin.get(path)
        admin.call("PUT", path, {})
    admin.call("PUT", f"{ADMIN}/egress-profiles/documented", {"allow": [{"domain": "a.test"}]})
    admin.call("DELETE", f"{ADMIN}/egress-profiles/documented")

    path = f"{CREDENTIALS}/{new_credential(api, 'documented')}"
    api.call("PATCH", path, {"rate_limit": {"requests": 1, "per": "1s"}})
    for each in (path, CREDENTIALS, "/v1/egress-profiles"):
        api.get(each)


def exercise_workspace(api):
    volume = "/v1/volumes/" + api.call("POST", "/v1/volumes", {"size_mib": 64}, status=202)["target_id"]
    api.call("PATCH", volume, {"size_gib": 1}, status=202)
    api.get(volume)
    api.call("POST", f"{volume}:rotate_token")
    api.get("/v1/volumes")
    api.call("DELETE", volume, status=202)

    sandbox = api.create()
    recovery.Recoverable(sandbox, "true")
    entry = {"path": "file", "data_base64": "YQ=="}
    for part, body, status in [
        (":grow_disk", {"disk_mib": 5000}, 202),
        ("/terminal-sessions", {}, 201),
        ("/file-watch-sessions", {"path": "/tmp"}, 201),
        ("/port-sessions", {"port": 80, "protocol": "http"}, 201),
        ("/protocol-sessions", {"port": 9222, "protocol": "cdp"}, 201),
        ("/ports/80/open", {"visibility": "public"}, 200),
        ("/ports/80/close", {}, 200),
        (":rotate_tokens", None, 200),
        ("/files:changes_enable", {}, 200),
        ("/files:write", entry, 200),
        ("/files:write_batch", {"entries": [entry]}, 200),
        ("/files:stat", {"path": "file"}, 200),
        ("/files:mkdir", {"path": "directory"}, 200),
        ("/files:rename", {"old_path": "file", "new_path": "directory/file"}, 200),
        ("/files:list", {"path": "directory"}, 200),
        ("/files:remove", {"path": "directory", "recursive": True}, 200),
        ("/files:modified", {}, 200),
        ("/files:changes_disable", None, 200),
    ]:
        api.call("POST", sandbox.path + part, body, status=status)
    api.call("PUT", f"{sandbox.path}/files:upload", params={"path": "file"}, data=b"a")
    api.get(f"{sandbox.path}/ports")

    template = "/v1/templates/documented"
    api.call("POST", "/v1/templates", {"name": "documented"}, status=201)
    api.call("PATCH", template, {"description": "It has one"})
    builds.upload(api, b"unused")
    api.call("DELETE", f"/v1/blobs/{api.items('/v1/blobs')[0]['id']}")
    build = builds.start(api, "documented", recipe=builds.recipe("seed")).succeeded()
    api.call("PUT", f"/v1/template-releases/{build.result['job_id']}/tag", {"tag": "other"})
    for path in (template, f"{template}/builds", build.path, f"{build.path}/log", "/v1/template-releases"):
        api.get(path)
    api.call("DELETE", build.path)
    api.call("DELETE", template)


def exercise_copies(admin, api):
    admin.call("PUT", f"{ADMIN}/warm-pools/documented", {"template": "seed", "size": 0})
    shape = {"template_name": "seed", "vcpu": 2, "memory_mib": 640, "target_ready_slots": 0, "refill_per_tick": 1}
    assert admin.call("PUT", f"{ADMIN}/warm-pools", shape)["resources"]["memory_mib"] == 640
    admin.call("DELETE", f"{ADMIN}/warm-pools/seed-2-640")
    admin.call("PATCH", f"{ADMIN}/templates/seed/base-snapshot-policy", {"ensure_base_snapshot": False})
    admin.get(f"{ADMIN}/warm-pools")
    admin.call("DELETE", f"{ADMIN}/warm-pools/documented")

    (sandbox,) = api.started(
        api.call("POST", "/v1/sandboxes:batch_create", {"sandboxes": [{"template": "seed"}]}, status=202)
    )
    (child,) = sandbox.fork(count=1)
    api.complete(api.call("POST", f"{sandbox.path}:enable_snapshots", {"interval": "1h"}, status=202))
    checkpoint = sandbox.checkpoint(label="documented")
    for part in ("", "/snapshots", f"/snapshots/{checkpoint}"):
        api.get(sandbox.path + part)
    sandbox.act("disable_snapshots")
    sandbox.roll_back(checkpoint)
    api.call("DELETE", f"{sandbox.path}/snapshots/{checkpoint}")
    api.call(
        "POST", "/v1/sandboxes:batch_delete", {"sandbox_ids": [sandbox.id, child.id, unknown_id("sbx")]}, status=202
    )


def exercise_accounts(admin, api):
    anonymous, user = Client(admin.node, None), new_user(admin, api)
    session = Client(admin.node, None)
    anonymous.on_response = session.on_response = admin.on_response
    session.key = anonymous.call("POST", "/auth/v1/sessions", {"email": user["email"], "password": PASSWORD})["token"]
    session.call("POST", "/auth/v1/password", {"current_password": PASSWORD, "new_password": PASSWORD * 2})
    session.call("DELETE", "/auth/v1/session")
    admin.call("PATCH", f"{ADMIN}/users/{user['id']}", {"role": "user"})
    set_limits(admin, api, sandboxes=100)

    bounds = {"network": allowing("a.test"), "templates": ["base"], "max_sandboxes": 1}
    minted = api.call("POST", "/v1/minted-keys", {"name": "documented", "bounds": bounds}, status=201)
    api.call("PATCH", f"/v1/minted-keys/{minted['id']}", {"bounds": {"max_vcpu": 1}})
    admin.call("PATCH", f"{ADMIN}/api-keys/{minted['id']}", {"bounds": {"secrets": []}})
    session.key = minted["key"]
    session.get("/v1/whoami")
    api.get("/v1/minted-keys")
    api.call("DELETE", f"/v1/minted-keys/{minted['id']}")

    webhook = api.call("POST", "/v1/webhooks", {"url": "https://hooks.test/"}, status=201)
    for path in ("/v1/webhooks", "/v1/events", "/v1/usage", "/v1/limits", "/auth/v1/config", "/healthz", "/readyz"):
        api.get(path)
    for path in ("users", "audit-log", f"organizations/{organization_of(api)}/limits", "node/diagnostics"):
        admin.get(f"{ADMIN}/{path}")
    api.call("DELETE", f"/v1/webhooks/{webhook['id']}")
    admin.call("DELETE", f"{ADMIN}/users/{user['id']}")


def exercise(admin, api):
    organization = f"{ADMIN}/organizations/{organization_of(admin.new_tenant())}"
    admin.call("PATCH", organization, {"name": unique("org")})
    admin.call("POST", f"{organization}:suspend")
    admin.get(organization)
    admin.call("POST", f"{organization}:resume")
    admin.call("DELETE", organization, status=202)
    key = admin.call("POST", f"{ADMIN}/api-keys", {"name": unique("key")}, status=201)
    admin.call("DELETE", f"{ADMIN}/api-keys/{key['id']}")
    for path in (f"{ADMIN}/organizations", f"{ADMIN}/api-keys", "/v1/status"):
        admin.get(path)

    sandbox = api.create(
        name="documented",
        metadata={"a": 1, "b": "c", "d": True},
        env={"A": "b"},
        resources={"vcpu": 1, "memory_mib": 512},
        network_policy={"egress": {"default_action": "deny", "allow": [{"cidr": "192.0.2.0/24"}]}},
    )
    sandbox.run("getent hosts denied.test")
    logged(sandbox, host="denied.test")
    command = sandbox.spawn(["sleep", "600"], cwd="/tmp", timeout="10m")
    api.call("POST", f"{sandbox.path}/process-sessions", {"command": ["true"]}, status=201)
    api.call("POST", f"{sandbox.path}:set_timeout", {"timeout": "1h"})
    operation = f"/v1/operations/{sandbox.patch(metadata={})['id']}"
    api.call("POST", f"{sandbox.path}/network-policy:check", {"url": "https://denied.test"})
    api.call("POST", f"{sandbox.path}/network-policy:suggest", {})
    parts = ("", "/stats", "/transitions", "/network-policy", "/network-policy:in_force", "/sessions", "/processes")
    for path in (
        *("/v1/status", "/v1/templates", "/v1/templates/seed", "/v1/sandboxes", "/v1/network-log"),
        *(sandbox.path + part for part in parts),
        *(operation, f"{operation}/events", command.session_path, command.process_path),
    ):
        api.get(path)
    command.signal(18)
    command.kill()
    command.wait_exited()
    api.call("POST", f"{command.session_path}:attach")
    api.call("DELETE", command.session_path)

    for action in ("pause", "resume", "suspend", "restore", "wake", "start", "stop", "kill"):
        sandbox.act(action)
    api.get(f"/v1/operations/{sandbox.begin('pause')['operation_id']}")
    sandbox.get()
    refused(sandbox.try_command(), 409)
    refused(api.try_create(template=1), 422)
    sandbox.delete()
    refused(api.request("GET", sandbox.path), 404)
    api.get(f"{sandbox.path}/activity")
    api.get("/v1/deleted-sandboxes")


def test_real_traffic_conforms(node, api, full, tmp_path):
    admin = Client(node, node.admin_key)
    responses = []
    admin.on_response = api.on_response = responses.append
    exercise(admin, api)
    exercise_egress(admin, api)
    exercise_workspace(api)
    exercise_copies(admin, api)
    exercise_accounts(admin, api)
    exercise_node(admin, tmp_path)

    # A record gets its status just after its reply has gone out.
    reader = Client(node, admin.key)
    reader.wait_for(lambda: reader.get(f"{ADMIN}/audit-log", limit=1)["data"][0]["status"], "the last status")
    trail = {each["request_id"]: each["status"] for each in reader.items(f"{ADMIN}/audit-log")}
    for response in responses:
        if response.request.method != "GET" and response.request.path_url.startswith(ADMIN):
            assert trail[response.headers["x-request-id"]] == response.status_code

    covered = set()
    for response in responses:
        request = response.request
        operation = describing(full, request)
        covered.add(operation["operationId"])
        listed = operation["responses"]
        status = str(response.status_code)
        described = listed[status] if response.ok else listed.get(status) or listed["default"]
        check = validator(full, described)
        check.validate(response.json())
        says_nothing = f"the schema of {operation['operationId']} says nothing"
        assert not check.is_valid({"unknown": 1}), says_nothing
        if not operation["operationId"].endswith("Egress"):  # Each of those settings is optional.
            assert not check.is_valid({}), says_nothing
        if request.headers.get("Content-Type") == "application/json" and response.ok:
            validator(full, operation["requestBody"]).validate(json.loads(request.body))

    def answers_in_json(operation):
        successes = (value for status, value in operation["responses"].items() if status.startswith("2"))
        return any("application/json" in resolve(full, value).get("content", {}) for value in successes)

    expected = {
        operation["operationId"]
        for _, path, operation in operations(full)
        if answers_in_json(operation) and path not in DOCUMENTS
    }
    assert expected - covered == ELSEWHERE, "these operations need a call in exercise()"
