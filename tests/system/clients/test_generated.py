"""What tools make of the OpenAPI document: requests that nobody thought of, and a client."""

import json

from tests.harness import inside, sdks
from tests.harness.accounts import set_limits
from tests.harness.client import Client
from tests.harness.node import Node

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"

RUN_A_COMMAND = """
import base64, json, sys
from space_node_client import AuthenticatedClient
from space_node_client.api.default import create_command, create_sandbox, stream_session_events
from space_node_client.models import CreateCommand, CreateSandbox

url, key = sys.argv[1:]
client = AuthenticatedClient(url, key)
handle = create_sandbox.sync(client=client, body=CreateSandbox(template="seed"), idempotency_key="a", prefer="wait=60")
body = CreateCommand(command=["echo", "generated"])
command = create_command.sync(handle.sandbox_id, client=client, body=body, idempotency_key="b")
events = stream_session_events.sync(command.session_id, client=AuthenticatedClient(url, command.attach.token))
for line in events.splitlines():
    if line.startswith("data: ") and (data := json.loads(line[6:]).get("data_base64")):
        print(base64.b64decode(data).decode(), end="")
"""


def fuzz(client, directory, is_wanted, *, examples, **path_parameters):
    """Runs schemathesis on those operations of the full document."""
    document = client.get("/openapi-full.json")
    paths = {}
    for path, item in document["paths"].items():
        for method, operation in item.items():
            # It knows of one server for all.
            whole = operation.pop("servers", document["servers"])[0]["url"].rstrip("/") + path
            if is_wanted(method, whole, operation["operationId"]):
                paths.setdefault(whole, {})[method] = operation

    (directory / "openapi.json").write_text(json.dumps(document | {"paths": paths, "servers": [{"url": "/"}]}))
    lines = [f'"path.{name}" = "{value}"' for name, value in path_parameters.items()]
    (directory / "schemathesis.toml").write_text("\n".join(["[parameters]", *lines]))
    report = sdks.python(
        *("clients", "-m", "schemathesis.cli", "run", "openapi.json", f"--url={client.node.url}", f"--checks={CHECKS}"),
        *(f"--header=Authorization: Bearer {client.key}", f"--max-examples={examples}", "--phases=fuzzing", "--seed=1"),
        *(
            "--mode=all",
            "--suppress-health-check=all",
            "--generation-database=none",
            "--no-shrink",
            "--request-timeout=60",
        ),
        cwd=directory,
    )
    assert f"Tested: {sum(map(len, paths.values()))}\n" in report, report


def test_generated_requests_get_no_5xx_and_no_answer_outside_the_schema(tmp_path):
    """On a node of its own, whose settings it may ruin. With no quota it starts no guest."""

    def is_wanted(method, path, _):
        return method == "get" or "/node" not in path

    with Node() as node:
        admin = Client(node, node.admin_key)
        admin.wait_for(lambda: admin.get("/v1/status")["ready"], "readiness")
        admin.call("DELETE", "/admin/api/v1/warm-pools/seed")
        set_limits(admin, admin, sandboxes=0, vcpu=0, storage_mib=0)
        fuzz(admin, tmp_path, is_wanted, examples=10)
        assert inside.output(node, "journalctl --quiet --grep='dumped core|code=killed' || true") == ""


def test_the_same_for_a_sandbox_that_runs(admin, api, sandbox, tmp_path):
    set_limits(admin, api, sandboxes=1)

    def is_wanted(method, path, name):
        below = path.removeprefix("/v1/sandboxes/{sandbox_id}")
        return below != path and not name.startswith("stream") and (below.startswith("/") or method == "get")

    fuzz(api, tmp_path, is_wanted, examples=10, sandbox_id=sandbox.id)


def test_generated_client_runs_a_command(node, api, tmp_path):
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    generate = ("-m", "openapi_python_client", "generate", "--meta=none", "--config=config.json", "--fail-on-warning")
    sdks.python("clients", *generate, f"--url={node.url}/openapi.json", cwd=tmp_path)
    assert sdks.python("clients", "-c", RUN_A_COMMAND, f"{node.url}/v1", api.key, cwd=tmp_path) == "generated\n"
