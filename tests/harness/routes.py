"""Who may call each route, written down apart from the server's own rules. test_every_route.py walks this table."""

from dataclasses import dataclass, replace

from tests.harness.client import ADMIN, unknown_id
from tests.harness.workspace import EVERYWHERE

ANYONE, ANY_KEY = "anyone", ""
READ, EXEC, WRITE = "sandboxes:read", "sandboxes:exec", "sandboxes:write"

# An allowed caller of a route that would harm the walk's objects, or the node, declares a body that is too large.
# That is refused only after the caller has been let in.
UNDONE = 413


@dataclass
class Rule:
    needs: str  # Scopes, ANYONE, or a token's kind as "token:KIND".
    status: int | tuple[int, ...] = 200  # For an allowed caller.
    body: object = None
    query: str = ""
    names: tuple[str, ...] = ()  # What stands for each * of an E2B path.
    foreign: int | None = None  # For another organization's key, where the path's names do not tell.


def each(routes, *arguments, **options):
    return {route: Rule(*arguments, **options) for route in routes}


def below(prefix, table):
    return {route.replace(" ", f" {prefix}", 1): rule for route, rule in table.items()}


SEED = {"template": "seed"}
FILE = {"path": "/tmp/walked", "data_base64": "YQ=="}
STALE_COMMAND = {
    "contract_version": 1,
    "expected_instance_id": unknown_id("inst"),
    "expected_activation_id": unknown_id("act"),
    "process": {"command": ["true"]},
}
VERBS = ("pause", "suspend", "wake", "resume", "restore", "start", "stop", "kill", "disable_snapshots")

SANDBOX = {
    **each(["GET ", "GET /snapshots", "GET /snapshots/{snapshot_id}", "GET /network-policy"], READ),
    **each(
        ["GET /transitions", "GET /stats", "GET /metrics-stream", "GET /lifecycle-events", "GET /network-log"], READ
    ),
    **each(["GET /activity", "GET /activity.jsonl", "GET /activity.csv"], READ),
    **each([f"POST :{verb}" for verb in VERBS], WRITE, UNDONE),
    **each(["DELETE ", "DELETE /snapshots/{snapshot_id}", "POST :rotate_tokens"], WRITE, UNDONE),
    **each(["GET /network-policy:in_force", "POST /network-policy:suggest"], READ),
    "POST /network-policy:check": Rule(READ, 200, {"url": "https://good.test/"}),
    "PATCH ": Rule(WRITE, 202, {"metadata": {}}),
    "POST :fork": Rule(WRITE, 202, {}),
    "POST :checkpoint": Rule(WRITE, UNDONE, {}),
    "POST :rollback": Rule(WRITE, UNDONE, {"snapshot_name": "walked"}),
    "POST :enable_snapshots": Rule(WRITE, UNDONE, {}),
    "POST :set_timeout": Rule(WRITE, 200, {"timeout": "1h"}),
    "POST :grow_disk": Rule(WRITE, UNDONE, {"disk_mib": 5000}),
    **each(["POST /commands", "POST /process-sessions"], EXEC, 201, {"command": ["true"]}),
    "GET /process-execution": Rule(EXEC),
    "POST /recovery-commands": Rule(EXEC, 409, STALE_COMMAND),
    "POST /terminal-sessions": Rule(EXEC, 201, {}),
    "POST /file-watch-sessions": Rule(EXEC, 201, {"path": "/tmp"}),
    "POST /port-sessions": Rule(EXEC, 201, {"port": EVERYWHERE, "protocol": "http"}),
    "POST /protocol-sessions": Rule(EXEC, 201, {"port": EVERYWHERE, "protocol": "cdp"}),
    **each(["GET /sessions", "GET /sessions/{session_id}", "POST /sessions/{session_id}:attach"], EXEC),
    **each(["GET /ports", "POST /ports/{port}/open", "GET /processes", "GET /processes/{process_id}"], EXEC),
    **each(["DELETE /sessions/{session_id}", "POST /ports/{port}/close"], EXEC, UNDONE),
    "POST /processes/{process_id}:signal": Rule(EXEC, 200, {"signal": 18}),
    "POST /processes/{process_id}:kill": Rule(EXEC, UNDONE),
    **each(["POST /files:stat", "POST /files:list", "POST /files:mkdir"], EXEC, 200, {"path": "/tmp"}),
    "POST /files:read": Rule(EXEC, 200, {"path": "/etc/passwd", "length": 99}),
    "POST /files:write": Rule(EXEC, 200, FILE),
    "POST /files:write_batch": Rule(EXEC, 200, {"entries": [FILE]}),
    "POST /files:remove": Rule(EXEC, 200, {"path": "/tmp/absent"}),
    "POST /files:rename": Rule(EXEC, 404, {"old_path": "/tmp/absent", "new_path": "/tmp/other"}),
    "PUT /files:upload": Rule(EXEC, 200, b"a", "path=/tmp/walked"),
    "GET /files:download": Rule(EXEC, 200, query="path=/etc/passwd"),
    **each(["POST /files:changes_enable", "POST /files:modified"], EXEC, 200, {}),
    "POST /files:changes_disable": Rule(EXEC, UNDONE),
}

TEMPLATES = {
    **each(["GET /templates", "GET /template-releases", "GET /templates/{name}"], "templates:read"),
    **each([f"GET /templates/{{name}}/builds{rest}" for rest in ("", "/{job_id}", "/{job_id}/log")], "templates:read"),
    "POST /templates": Rule("templates:write", 201, {"name": "created"}),
    "PATCH /templates/{name}": Rule("templates:write", 200, {"description": "walked"}),
    "POST /templates/{name}/builds": Rule("templates:write", UNDONE, foreign=UNDONE),
    "PUT /template-releases/{release_id}/tag": Rule("templates:write", 200, {"tag": "walked"}),
    **each(["DELETE /templates/{name}", "DELETE /templates/{name}/builds/{job_id}"], "templates:write", UNDONE),
}

DESCRIPTIONS = {
    **each(["GET /openapi.json", "GET /openapi-m1.json", "GET /llms.txt"], ANYONE),
    "GET /openapi-full.json": Rule(ANY_KEY),
}

CREDENTIAL = "/credential-references/{credential_reference_id}"
TENANT = {
    **below("/sandboxes/{sandbox_id}", SANDBOX),
    **TEMPLATES,
    **DESCRIPTIONS,
    **each(["GET /sandboxes", "GET /network-log"], READ),
    "GET /deleted-sandboxes": Rule(READ),
    "POST /sandboxes": Rule(WRITE, 202, SEED),
    "POST /sandboxes:batch_create": Rule(WRITE, UNDONE, foreign=UNDONE),
    "POST /sandboxes:batch_delete": Rule(WRITE, UNDONE, foreign=UNDONE),
    **each(["GET /operations/{operation_id}", "GET /operations/{operation_id}/events"], ANY_KEY),
    **each(["GET /egress-profiles", "GET /status", "GET /limits", "GET /whoami"], ANY_KEY),
    "POST /minted-keys": Rule(ANY_KEY, UNDONE, foreign=UNDONE),
    "GET /minted-keys": Rule(ANY_KEY),
    # The walk's key was minted by none of its callers.
    "PATCH /minted-keys/{key_id}": Rule(ANY_KEY, 404, {"bounds": {}}),
    "DELETE /minted-keys/{key_id}": Rule(ANY_KEY, 404),
    "GET /sessions/{session_id}/events": Rule("token:command"),
    "GET /sessions/{session_id}/attach": Rule("token:command", 400),  # Not a WebSocket.
    "GET /sessions/{session_id}/proxy": Rule("token:port_session"),
    **each(["GET /credential-references", f"GET {CREDENTIAL}"], "secrets:read"),
    "POST /credential-references": Rule("secrets:write", 201, {"secret": "a secret of the walk"}),
    f"PATCH {CREDENTIAL}": Rule("secrets:write", 200, {"secret": "a secret of the walk"}),
    f"DELETE {CREDENTIAL}": Rule("secrets:write", UNDONE),
    "PUT /blobs": Rule("templates:write", 201, b"blob"),
    "GET /blobs": Rule("templates:read"),
    "DELETE /blobs/{blob_id}": Rule("templates:write", UNDONE),
    **each(["GET /volumes", "GET /volumes/{volume_id}"], "volumes:read"),
    "POST /volumes": Rule("volumes:write", 202, {"size_mib": 64}),
    "PATCH /volumes/{volume_id}": Rule("volumes:write", UNDONE, {"size_mib": 128}),
    **each(["DELETE /volumes/{volume_id}", "POST /volumes/{volume_id}:rotate_token"], "volumes:write", UNDONE),
    **each(["GET /events", "GET /usage", "GET /webhooks"], "events:read"),
    "POST /webhooks": Rule("events:write", 201, {"url": "https://hooks.test/"}),
    "DELETE /webhooks/{webhook_id}": Rule("events:write", UNDONE),
}

NODE_CHANGES = ("upgrade", "rollback", "reboot", "poweroff", "selftest", "factory-reset", "backup", "join", "standby")
ADMIN_CHANGES = [
    *("POST /users", "PATCH /users/{user_id}", "DELETE /users/{user_id}"),
    *("PATCH /api-keys/{key_id}", "DELETE /api-keys/{key_id}"),
    *(f"{method} /organizations/{{organization_id}}" for method in ("PATCH", "DELETE")),
    *(f"POST /organizations/{{organization_id}}:{verb}" for verb in ("suspend", "resume")),
    *(f"POST /sandboxes/{{sandbox_id}}:{verb}" for verb in ("stop", "kill")),
    *("POST /organizations", "PUT /organizations/{organization_id}/limits"),
    *("PUT /egress", "PUT /organizations/{organization_id}/egress"),
    *("PUT /egress-profiles/{name}", "DELETE /egress-profiles/{name}"),
    "PATCH /templates/{name}/base-snapshot-policy",
    *("PUT /warm-pools", "PUT /warm-pools/{name}", "DELETE /warm-pools/{name}"),
    *("PATCH /node/settings", "POST /node/settings:confirm", "PUT /node/certificate", "DELETE /node/certificate"),
    *("DELETE /node/recovery-key", "POST /node/pool:change", "POST /node/pool:scrub", "POST /node:promote"),
    *(f"POST /node:{verb}" for verb in NODE_CHANGES),
    *("POST /rack:init", "POST /rack:backup", "POST /rack:move_database", "POST /rack/tokens"),
    "POST /rack/store:scrub",
    *("PUT /rack/store", "PUT /rack/backups", "DELETE /rack/backups", "DELETE /rack/nodes/{node_id}"),
    *(f"POST /rack/nodes/{{node_id}}:{verb}" for verb in ("cordon", "uncordon", "drain", "fence")),
    *(route for route in TEMPLATES if not route.startswith("GET")),
]
ADMINS = {
    **each(ADMIN_CHANGES, "admin:write", UNDONE),
    **each(["PUT /node/bundle", "PUT /node/backup"], "admin:write", 400, b"x", "reboot=x&erase=x"),
    "POST /api-keys": Rule("admin:write", 201, {"name": "walked"}),
    "GET /egress": Rule("admin:write"),
    "GET /node/recovery-key": Rule("admin:write", (404, 412)),
    **each([f"GET /{name}" for name in ("users", "audit-log", "organizations", "api-keys", "usage")], "admin:read"),
    **each([f"GET /organizations/{{organization_id}}/{name}" for name in ("limits", "egress")], "admin:read"),
    **each(["GET /sandboxes", "GET /sandboxes/{sandbox_id}", "GET /operations/{operation_id}"], "admin:read"),
    "GET /organizations/{organization_id}": Rule("admin:read"),
    **each(["GET /warm-pools", "GET /node", "GET /node/settings", "GET /node/diagnostics"], "admin:read"),
    **each(["GET /templates", "GET /template-releases"], "admin:read"),
    # These depend on the kind of node, and on what it has done.
    **each(["GET /node/disks", "GET /node/job", "GET /rack"], "admin:read", (200, 404, 412)),
    # A tenant's template is not a shared one.
    **each([route for route in TEMPLATES if route.startswith("GET /templates/")], "admin:read", 404),
}

AT_ROOT = {
    **each(["GET /healthz", "GET /readyz", "GET /ca.crt"], ANYONE),
    **DESCRIPTIONS,
    "GET /auth/v1/config": Rule(ANYONE),
    **each(["POST /auth/v1/sessions", "POST /rack/v1/join"], ANYONE, 422, {}),
    "DELETE /auth/v1/session": Rule(ANY_KEY, 412),
    "POST /auth/v1/password": Rule(ANY_KEY, 412, {"current_password": "a" * 12, "new_password": "b" * 12}),
    "GET /metrics": Rule("metrics:read"),
}

TEMPLATE, BUILD = ("template",), ("template", "job_id")
PROCESS, NO_PROCESS = "POST /process.Process/", {"process": {"pid": 999999}}
FILESYSTEM = "POST /filesystem.Filesystem/"
E2B = {
    **each(["POST /sandboxes", "POST /v2/sandboxes"], WRITE, 201, {"templateID": "base"}),
    **each(["GET /sandboxes", "GET /v2/sandboxes", "GET /sandboxes/#", "GET /sandboxes/#/metrics"], READ),
    **each(["GET /sandboxes/#/logs", "GET /v2/sandboxes/#/logs"], READ),
    **each(["POST /sandboxes/#/connect", "POST /v2/sandboxes/#/connect"], EXEC, 200, {"timeout": 3600}),
    "POST /sandboxes/#/resume": Rule(WRITE, 200, {"timeout": 3600}),
    "POST /sandboxes/#/timeout": Rule(WRITE, 204, {"timeout": 3600}),
    **each(["POST /sandboxes/#/refreshes", "PUT /sandboxes/#/paused-retention"], WRITE, 204, {}),
    **each(["DELETE /sandboxes/#", "POST /sandboxes/#/pause", "PUT /sandboxes/#/network"], WRITE, UNDONE),
    "POST /sandboxes/#/snapshots": Rule(f"{WRITE} templates:write", UNDONE),
    "POST /sandboxes/#/fork": Rule(WRITE, 201, {}),
    **each(["GET /snapshots", "GET /templates", "GET /v2/templates"], "templates:read"),
    **each(["GET /templates/aliases/*", "GET /v2/templates/*"], "templates:read", names=TEMPLATE),
    **each(["GET /templates/*/builds", "GET /templates/*/tags"], "templates:read", names=TEMPLATE),
    "GET /templates/*/builds/*/status": Rule("templates:read", names=BUILD),
    "POST /v3/templates": Rule("templates:write", 202, {"name": "requested"}),
    "GET /templates/*/files/*": Rule("templates:write", 201, names=BUILD),
    "PUT /templates/uploads/*/*": Rule("token:upload", 200, b"files"),
    "POST /v2/templates/*/builds/*": Rule("templates:write", UNDONE, {"fromTemplate": "base"}, names=BUILD),
    "POST /templates/tags": Rule("templates:write", 201, {"target": "walked", "tags": ["a"]}, foreign=404),
    "DELETE /templates/tags": Rule("templates:write", 204, {"name": "walked", "tags": ["a"]}, foreign=404),
    "DELETE /templates/*": Rule("templates:write", UNDONE, names=TEMPLATE),
    "POST /secrets": Rule("secrets:write", 201, {"name": "created", "value": "a secret of the walk"}),
    "GET /secrets": Rule("secrets:read"),
    "GET /secrets/*": Rule("secrets:read", names=("secret",)),
    "POST /secrets/*": Rule("secrets:write", 200, {"value": "a secret of the walk"}, names=("secret",)),
    "DELETE /secrets/*": Rule("secrets:write", UNDONE, names=("secret",)),
    "POST /volumes": Rule("volumes:write", 201, {"name": "created"}),
    "GET /volumes": Rule("volumes:read"),
    "GET /volumes/*": Rule("volumes:write", names=("volume_id",)),
    "DELETE /volumes/*": Rule("volumes:write", UNDONE, names=("volume_id",)),
    **{
        f"{method} /volumecontent/*/{name}": Rule("token:for_volume", status, body, query, ("volume_id",))
        for method, name, status, body, query in [
            ("PUT", "file", 201, b"a", "path=/file&force=true"),
            ("GET", "file", 200, None, "path=/file"),
            ("GET", "path", 200, None, "path=/"),
            ("PATCH", "path", 200, {}, "path=/"),
            ("DELETE", "path", 404, None, "path=/absent"),
            ("GET", "dir", 200, None, "path=/"),
            ("POST", "dir", 201, None, "path=/directory&force=true"),
        ]
    },
    "GET /health": Rule(ANYONE, 204),
    "GET /envs": Rule("token:access"),
    "GET /files": Rule("token:access", query="path=/etc/passwd"),
    "POST /files": Rule("token:access", 200, b"a", "path=/tmp/walked"),
    f"{PROCESS}Start": Rule("token:access", 200, [{"process": {"cmd": "true"}}]),
    f"{PROCESS}Connect": Rule("token:access", 200, [NO_PROCESS]),
    f"{PROCESS}StreamInput": Rule("token:access", 200, [{"start": NO_PROCESS}]),
    f"{PROCESS}Update": Rule("token:access", 404, NO_PROCESS | {"pty": {"size": {"cols": 80, "rows": 24}}}),
    f"{PROCESS}List": Rule("token:access", 200, {}),
    **each(
        [PROCESS + name for name in ("SendInput", "CloseStdin", "SendSignal")], "token:access", (400, 404), NO_PROCESS
    ),
    **each([FILESYSTEM + name for name in ("Stat", "ListDir", "CreateWatcher")], "token:access", 200, {"path": "/tmp"}),
    f"{FILESYSTEM}MakeDir": Rule("token:access", 409, {"path": "/tmp"}),
    f"{FILESYSTEM}Move": Rule("token:access", 404, {"source": "/tmp/absent", "destination": "/tmp/other"}),
    f"{FILESYSTEM}Remove": Rule("token:access", 200, {"path": "/tmp/absent"}),
    f"{FILESYSTEM}WatchDir": Rule("token:access", 200, [{"path": "/tmp/absent"}]),
    **each([f"{FILESYSTEM}GetWatcherEvents", f"{FILESYSTEM}RemoveWatcher"], "token:access", 404, {"watcherId": "a"}),
}

# The same rules hold below the prefix. The walk has taken these names by then.
E2B_AGAIN = E2B | {
    route: replace(E2B[route], body=E2B[route].body | {"name": "prefixed"})
    for route in ("POST /secrets", "POST /volumes")
}

RULES = below("/v1", TENANT) | below(ADMIN, ADMINS) | AT_ROOT | E2B | below("/e2b/api", E2B_AGAIN)

# The scope and the arguments of each MCP tool, beside the sandbox.
TOOLS = {
    "create_sandbox": (WRITE, {}),
    "list_sandboxes": (READ, {}),
    "run_command": (EXEC, {"command": "true"}),
    "poll_command": (EXEC, {"command_id": None, "wait_seconds": 0}),
    "send_input": (EXEC, {"command_id": None}),
    "kill_command": (EXEC, {"command_id": None}),
    "read_file": (EXEC, {"path": "/etc/passwd"}),
    "write_file": (EXEC, {"path": "/tmp/walked", "content": "a"}),
    "edit_file": (EXEC, {"path": "/tmp/walked", "old_text": "a", "new_text": "a"}),
    "list_files": (EXEC, {}),
    "search_files": (EXEC, {"path": "/tmp/walked"}),
    "diff_files": (EXEC, {"checkpoint": "walked", "path": "/proc"}),  # That path fails before a VM is booted for it.
    "expose_port": (EXEC, {"port": EVERYWHERE}),
    "checkpoint_sandbox": (WRITE, {}),
    "rollback_sandbox": (WRITE, {"checkpoint": "walked"}),
    "fork_sandbox": (WRITE, {}),
    "delete_sandbox": (WRITE, {}),
}
