"""A sandbox's files, WebSockets and ports, as a client of the native API sees them."""

import base64
import io
import json
import socket
import ssl
import tarfile
from urllib.parse import urlsplit

from websockets.sync.client import connect

from tests.harness import guest


def encoded(data):
    return base64.b64encode(data).decode()


class Files:
    def __init__(self, sandbox, api=None):
        self.api = api or sandbox.api
        self.path = f"{sandbox.path}/files"

    def attempt(self, verb, headers=None, **body):
        return self.api.request("POST", f"{self.path}:{verb}", body, headers=headers)

    def call(self, verb, headers=None, **body):
        return self.api.call("POST", f"{self.path}:{verb}", body, headers=headers)

    def write(self, path, data, **fields):
        return self.call("write", path=path, data_base64=encoded(data), **fields)

    def stat(self, path):
        return self.call("stat", path=path)["entry"]

    def try_upload(self, path, data, headers=None, **query):
        return self.api.request("PUT", f"{self.path}:upload", data=data, headers=headers, params={"path": path} | query)

    def upload(self, path, data, **options):
        response = self.try_upload(path, data, **options)
        assert response.status_code == 200, response.text

    def try_download(self, path, *, stream=False, **query):
        return self.api.request("GET", f"{self.path}:download", stream=stream, params={"path": path} | query)

    def download(self, path, **query):
        response = self.try_download(path, **query)
        assert response.status_code == 200, response.text
        return response.content


def archive(*members, compression=""):
    """Each member is a name and either its bytes or a dict of TarInfo's attributes."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=f"w:{compression}") as tar:
        for name, content in members:
            info = tarfile.TarInfo(name)
            data = content if isinstance(content, bytes) else b""
            info.size = len(data)
            for attribute, value in ({} if isinstance(content, bytes) else content).items():
                setattr(info, attribute, value)
            tar.addfile(info, io.BytesIO(data))
    return output.getvalue()


def dial(node, host=None, newest_tls=ssl.TLSVersion.MAXIMUM_SUPPORTED):
    """A connection to the node, whatever name it is called by. Over TLS the certificate must have that name."""
    url = urlsplit(node.url)
    connection = socket.create_connection((url.hostname, url.port), timeout=node.patience)
    if not node.ca_file:
        return connection
    context = ssl.create_default_context(cafile=node.ca_file)
    context.maximum_version = newest_tls
    return context.wrap_socket(connection, server_hostname=host or url.hostname)


def websocket(node, path, *, host=None, **options):
    url = urlsplit(node.url)
    # This client reads in one thread as it writes in another, and loses a write if a TLS 1.3 ticket arrives meanwhile.
    connection = dial(node, host, ssl.TLSVersion.TLSv1_2)
    connection.settimeout(None)
    uri = f"ws://{host or url.hostname}:{url.port}{path}"
    return connect(uri, sock=connection, open_timeout=node.patience, max_size=None, **options)


class Attachment:
    """A session's WebSocket. It keeps the output that it has read."""

    def __init__(self, node, attach, *, transport="authorization_header", after=None, subprotocol=None):
        token = attach["token"]
        options = {
            "authorization_header": {"additional_headers": {"Authorization": f"Bearer {token}"}},
            "sec_websocket_protocol": {"subprotocols": [token]},
            "first_frame": {},
        }[transport]
        if subprotocol:
            options["subprotocols"] = [*options.get("subprotocols", []), subprotocol]
        self.socket = websocket(node, attach["url"] + ("" if after is None else f"?after={after}"), **options)
        self.patience = node.patience
        self.output, self.seq = b"", 0
        if transport == "first_frame":
            self.send("attach", token=token)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def type(self, data, seq=1):
        self.send("input", seq=seq, data_base64=encoded(data))

    def receive(self):
        frame = json.loads(self.socket.recv(self.patience))
        if frame["type"] in ("stdout", "stderr"):
            self.output += base64.b64decode(frame["data_base64"])
            self.seq = frame["seq"]
        return frame

    def through(self, kind):
        while (frame := self.receive())["type"] != kind:
            assert frame["type"] not in ("error", "closed"), (frame, self.output[-500:])
        return frame

    def expect(self, text):
        while text not in self.output:
            assert (frame := self.receive())["type"] not in ("error", "closed"), (frame, self.output[-500:])


# What guest/ports.py listens on.
EVERYWHERE, ON_IPV4_LOOPBACK, ON_IPV6_LOOPBACK, RAW_ECHO, GARBAGE, SECURE = range(8000, 8006)


def serve_ports(sandbox, *certificate_and_key):
    sandbox.spawn(guest.python("ports.py", *certificate_and_key), through="stdout")
