"""The tokens that a key can obtain, and what each of them opens."""

import base64
import contextlib
import hashlib
import select
import time
import uuid
from urllib.parse import urlencode

from tests.harness.client import ADMIN, Client, Sandbox, unique
from tests.harness.workspace import EVERYWHERE, dial


def e2b_id(sandbox):
    return sandbox.uuid.replace("-", "")


def port_path(sandbox, port):
    return f"/ports/{port}-{e2b_id(sandbox)}"


def create_through_e2b(api, template="base", **fields):
    """Returns the native client's view of the new sandbox."""
    body = {"templateID": template, "timeout": 3600, **fields}
    return Sandbox(api, native_id(api.call("POST", "/sandboxes", body, status=201)["sandboxID"]))


def native_id(compact):
    return f"sbx_{uuid.UUID(compact)}"


def revoke(admin, client):
    admin.call("DELETE", f"{ADMIN}/api-keys/{client.get('/v1/whoami')['key_id']}")


def visit(sandbox, port, token=None, path="/", method="GET", **options):
    headers = {"X-Space-Port-Token": token} | options.pop("headers", {})
    return Client(sandbox.api.node, None).request(method, port_path(sandbox, port) + path, headers=headers, **options)


def signed_path(token, path):
    digest = base64.b64encode(hashlib.sha256(f"{path}:read::{token}".encode()).digest()).decode()
    return "/files?" + urlencode({"path": path, "signature": "v1_" + digest.rstrip("=")})


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head


def send(node, method, path, headers, body=b""):
    """A connection on which a request has been sent, to be read from by hand."""
    connection = dial(node)
    lines = "".join(f"{name}: {value}\r\n" for name, value in {"Host": "node", **headers}.items())
    connection.sendall(f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode() + body)
    return connection


def still_open(streams, seconds):
    """Reads for that long, or until all have ended."""
    left = {connection: name for name, connection in streams.items()}
    deadline = time.monotonic() + seconds
    while left and (remaining := deadline - time.monotonic()) > 0:
        for connection in select.select(list(left), [], [], remaining)[0]:
            with contextlib.suppress(ConnectionResetError):
                if (data := connection.recv(2**16)) and not data.endswith(b"0\r\n\r\n"):
                    continue
            del left[connection]
    return set(left.values())


class Tokens:
    """One token of each kind, obtained by one key. The sandbox must run the servers of guest/ports.py."""

    def __init__(self, api, sandbox, volume):
        self.node, self.sandbox, self.volume = api.node, sandbox, volume
        connection = api.get(f"/sandboxes/{e2b_id(sandbox)}")
        self.access, self.traffic = connection["envdAccessToken"], connection["trafficAccessToken"]
        self.port = api.call("POST", f"{sandbox.path}/ports/{EVERYWHERE}/open")["exposure"]["token"]
        self.for_volume = api.get(f"/v1/volumes/{volume}")["token"]

        def attach(route, **body):
            return api.call("POST", f"{sandbox.path}/{route}", body, status=201)["attach"]

        self.command = attach("commands", command=["true"])
        self.terminal = attach("terminal-sessions")
        self.port_session = attach("port-sessions", port=EVERYWHERE, protocol="http")
        name = unique("uploaded")
        api.call("POST", "/v3/templates", {"name": name}, status=202)
        url = api.call("GET", f"/templates/{name}/files/{name}", status=201)["url"]
        self.upload = url[url.index("/templates/") :]

    @property
    def texts(self):
        sessions = (each["token"] for each in (self.command, self.terminal, self.port_session))
        return [self.access, self.traffic, self.port, self.for_volume, self.upload.rpartition("/")[2], *sessions]

    def working(self, refusals=(401, 403)):
        """The names of those that still work. Any other must get a clean refusal."""
        anyone = Client(self.node, None)

        def bearing(token, path, **headers):
            with Client(self.node, token).request("GET", path, headers=headers, stream=True) as response:
                return response.status_code

        upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        upgrade["Sec-WebSocket-Key"] = base64.b64encode(bytes(16)).decode()
        statuses = {
            "access": bearing(None, "/files?path=/etc/shadow&username=root", **{"X-Access-Token": self.access}),
            "signed URL": bearing(None, signed_path(self.access, "/etc/passwd")),
            "traffic": visit(self.sandbox, EVERYWHERE, self.traffic).status_code,
            "port": visit(self.sandbox, EVERYWHERE, self.port).status_code,
            "volume": bearing(self.for_volume, f"/volumecontent/{self.volume}/dir?path=/"),
            "command": bearing(self.command["token"], self.command["events_url"]),
            "terminal": bearing(self.terminal["token"], self.terminal["url"], **upgrade),
            "port session": bearing(self.port_session["token"], self.port_session["url"]),
            "upload": anyone.request("PUT", self.upload, data=b"files").status_code,
        }
        assert set(statuses.values()) <= {101, 200, 204, *refusals}, statuses
        return {name for name, status in statuses.items() if status < 400}


OF_SANDBOX = {"access", "signed URL", "traffic", "port", "command", "terminal", "port session"}
ALL = OF_SANDBOX | {"volume", "upload"}
