"""A small client of the native API. Whatever it is not told to expect, it treats as a failure."""

import uuid

import requests

from tests.harness.stream import Stream, Transcript
from tests.harness.wait import parallel, wait_for

ADMIN = "/admin/api/v1"
TERMINAL = {"succeeded", "failed", "canceled", "expired"}
SETTLED = {"running", "paused", "suspended", "stopped", "failed"}


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def unknown_id(prefix):
    return f"{prefix}_01900000-0000-7000-8000-{uuid.uuid4().hex[:12]}"


def bare(identifier):
    """The UUID in an ID, as the database and the node's paths have it."""
    return str(uuid.UUID(identifier.partition("_")[2]))


def details(error):
    return {entry["key"]: entry["value"] for entry in error.get("details", [])}


def refused(response, status, code=None, **expected_details):
    """Checks a management error, its shape included, and returns it."""
    where = f"{response.request.method} {response.request.path_url[:120]}"
    assert response.status_code == status, f"{where}: {response.status_code} {response.text[:500]}"
    error = response.json()
    assert set(error) == {"code", "message", "request_id", "retryable", "details"}, error
    assert error["message"]
    assert error["request_id"] == response.headers["x-request-id"]
    assert code in (None, error["code"]), error
    assert expected_details.items() <= details(error).items(), error
    if status < 429:
        assert error["retryable"] is False
    if not error["retryable"]:
        assert "Retry-After" not in response.headers
    return error


class Client:
    def __init__(self, node, key):
        self.node = node
        self.key = key
        self.patience = node.patience
        self.on_response = None

    def request(self, method, path, body=None, *, headers=None, **options):
        """Sends one request on a connection of its own. A header set to None is left out."""
        defaults = {"Accept": "application/json"}
        if self.key is not None:
            defaults["Authorization"] = f"Bearer {self.key}"
        if method != "GET" and not path.startswith(ADMIN):
            defaults["Idempotency-Key"] = unique("test")
        with requests.Session() as http:
            http.trust_env = False
            response = http.request(
                method,
                self.node.url + path,
                json=body,
                headers=defaults | (headers or {}),
                allow_redirects=False,
                verify=self.node.ca_file or True,
                **{"timeout": self.patience} | options,
            )
        if self.on_response:
            self.on_response(response)
        return response

    def insist(self, method, path, body=None):
        """Repeats a request under one idempotency key, as a client does while a daemon is down."""
        headers = {"Idempotency-Key": unique("test")}

        def attempt():
            try:
                return self.request(method, path, body, headers=headers)
            except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                return None

        response = wait_for(
            attempt,
            f"an answer to {method} {path}",
            until=lambda r: r is not None and not (r.status_code >= 500 and r.json()["retryable"]),
            timeout=self.patience,
            interval=0.25,
        )
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def call(self, method, path, body=None, *, status=200, **options):
        response = self.request(method, path, body, **options)
        assert response.status_code == status, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def get(self, path, **params):
        return self.call("GET", path, params=params)

    def items(self, path, **params):
        """Every item of a collection, over all its pages."""
        found = []
        for _ in range(1000):
            page = self.get(path, **params)
            found += page["data"]
            if page["next_cursor"] is None:
                return found
            params["cursor"] = page["next_cursor"]
        raise AssertionError(f"{path} has no last page")

    def stream(self, path, *, body=None, headers=None):
        node = self.node
        return Stream(node.url, path, self.key, timeout=self.patience, body=body, headers=headers, ca_file=node.ca_file)

    def wait_for(self, probe, what, **options):
        return wait_for(probe, what, timeout=self.patience, **options)

    def outcome(self, handle):
        """The terminal record of an accepted operation."""
        return handle.get("operation") or self.wait_for(
            lambda: self.get(f"/v1/operations/{handle['operation_id']}"),
            "the operation to end",
            until=lambda operation: operation["state"] in TERMINAL,
        )

    def complete(self, handle):
        operation = self.outcome(handle)
        assert operation["state"] == "succeeded", operation
        return operation

    def try_create(self, **fields):
        return self.request("POST", "/v1/sandboxes", {"template": "seed", **fields})

    def begin_create(self, **fields):
        return self.call("POST", "/v1/sandboxes", {"template": "seed", **fields}, status=202)

    def create(self, **fields):
        handle = self.begin_create(**fields)
        self.complete(handle)
        return Sandbox(self, handle["sandbox_id"])

    def started(self, answer):
        """The sandboxes of a batch or a fork, once all of them run."""
        return [Sandbox(self, self.complete(handle)["target_id"]) for handle in answer["results"]]

    def sandbox_ids(self):
        return [sandbox["id"] for sandbox in self.items("/v1/sandboxes")]

    def delete_sandboxes(self):
        def delete(sandbox_id):
            response = self.request("DELETE", f"/v1/sandboxes/{sandbox_id}")
            if response.status_code != 404:
                assert response.status_code == 202, response.text
                self.complete(response.json())

        parallel(delete, self.sandbox_ids())

    def delete_all(self):
        self.delete_sandboxes()
        for volume in self.get("/v1/volumes")["volumes"]:
            self.call("DELETE", f"/v1/volumes/{volume['volume_id']}", status=202)
        for template in self.items("/v1/templates"):
            if not template["shared"]:
                self.call("DELETE", f"/v1/templates/{template['name']}")

    def node_status(self):
        (status,) = self.get("/v1/status")["nodes"]
        return status

    def new_tenant(self):
        """A client with a user key of a new organization. Needs an admin key."""
        organization = self.call("POST", f"{ADMIN}/organizations", {"name": unique("org")}, status=201)
        body = {"name": unique("key"), "organization_id": organization["id"]}
        return Client(self.node, self.call("POST", f"{ADMIN}/api-keys", body, status=201)["key"])


class Sandbox:
    def __init__(self, api, sandbox_id):
        self.api = api
        self.id = sandbox_id
        self.uuid = bare(sandbox_id)
        self.path = f"/v1/sandboxes/{sandbox_id}"

    def get(self):
        return self.api.get(self.path)

    @property
    def state(self):
        return self.get()["state"]

    def wait_state(self, *states):
        return self.api.wait_for(lambda: self.state, f"state {states}", until=lambda state: state in states)

    def wait_gone(self):
        self.api.wait_for(lambda: self.api.request("GET", self.path).status_code == 404, "the deletion")

    def begin(self, action):
        return self.api.call("POST", f"{self.path}:{action}", status=202)

    def act(self, action):
        return self.api.complete(self.begin(action))

    def patch(self, **fields):
        return self.api.complete(self.api.call("PATCH", self.path, fields, status=202))

    def delete(self):
        return self.api.complete(self.api.call("DELETE", self.path, status=202))

    def fork(self, **fields):
        handle = self.api.call("POST", f"{self.path}:fork", fields, status=202)
        self.api.complete(handle)
        return self.api.started(handle)

    def checkpoint(self, **fields):
        """Returns its ID."""
        operation = self.api.complete(self.api.call("POST", f"{self.path}:checkpoint", fields, status=202))
        return operation["result"]["snapshot_id"]

    def checkpoints(self):
        return self.api.items(f"{self.path}/snapshots")

    def roll_back(self, checkpoint, **fields):
        body = {"snapshot_name": checkpoint, **fields}
        return self.api.complete(self.api.call("POST", f"{self.path}:rollback", body, status=202))

    def transitions(self):
        return self.api.items(f"{self.path}/transitions")

    def reason_for(self, state):
        """Why the sandbox last entered a state."""
        return [step["reason"] for step in self.transitions() if step["to_state"] == state][-1]

    def processes(self):
        return self.api.items(f"{self.path}/processes")

    def try_command(self, argv=("true",), **fields):
        return self.api.request("POST", f"{self.path}/commands", {"command": argv, **fields})

    def command(self, argv, **fields):
        """Creates a command, which starts at its first attach. A string is a script for sh."""
        if isinstance(argv, str):
            argv = ["sh", "-c", argv]
        handle = self.api.call("POST", f"{self.path}/commands", {"command": argv, **fields}, status=201)
        return Command(self, handle["session_id"], handle["attach"]["token"])

    def run(self, argv, **fields):
        return self.command(argv, **fields).collect()

    def sh(self, argv, **fields):
        """The output of a command that must succeed, without its last newline."""
        result = self.run(argv, **fields)
        assert result.code == 0, f"{argv!r:.200}: {result.exit} {result.stderr[-1000:]!r}"
        return result.stdout.decode().removesuffix("\n")

    def spawn(self, argv, *, through="process_started", **fields):
        """Starts a command and leaves it running with no reader."""
        command = self.command(argv, **fields)
        with command.attach() as stream:
            stream.through(through)
        return command


class Command:
    def __init__(self, sandbox, session_id, token):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.id = session_id
        self.token = token
        self.events_path = f"/v1/sessions/{session_id}/events"
        self.session_path = f"{sandbox.path}/sessions/{session_id}"
        self.process_path = f"{sandbox.path}/processes/{session_id}"

    def attach(self, after=None, *, timeout=None):
        """Opens the stream. It comes back for as long as the server says that a wake is under way."""
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        timeout = timeout or self.api.patience

        def attempt():
            node = self.api.node
            stream = Stream(
                node.url, self.events_path, self.token, timeout=timeout, headers=headers, ca_file=node.ca_file
            )
            if stream.refusal:
                stream.close()
            return stream

        return self.api.wait_for(
            attempt,
            "the session to be ready",
            until=lambda stream: not stream.refusal or stream.refusal["error"]["code"] != "not_ready",
            interval=0.5,
        )

    def collect(self, after=None):
        with self.attach(after) as stream:
            return Transcript(list(stream))

    def signal(self, number):
        assert self.api.call("POST", f"{self.process_path}:signal", {"signal": number}) == {"ok": True}

    def kill(self):
        assert self.api.call("POST", f"{self.process_path}:kill") == {"ok": True}

    def wait_exited(self):
        return self.api.wait_for(
            lambda: self.api.get(self.process_path),
            "the process to exit",
            until=lambda process: process.get("state") == "exited",
        )
