"""Many connections at once, made inside a container node's network namespace, where each loopback address is a peer."""

import contextlib
import http.client
import json
import resource
import socket
import ssl

from tests.harness.internet import entered

PLAIN, TLS = 8080, 443


def request_bytes(method, path, key=None, body=None, **headers):
    data = b"" if body is None else json.dumps(body).encode()
    lines = {"Host": "node", "Content-Type": "application/json", "Content-Length": len(data)}
    lines |= {"Authorization": f"Bearer {key}"} if key else {}
    lines |= {name.replace("_", "-"): value for name, value in headers.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
    return f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + data


def read_status(connection):
    """Reads one whole response, and leaves the connection open."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    response.read()
    return response.status


class Crowd(contextlib.ExitStack):
    """Closes all its connections at the end of the block."""

    def __init__(self, node):
        super().__init__()
        self._namespace = node.root / "proc/1/ns/net"
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        # The tests are about who gets served, and others check the certificate.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE

    def dial(self, port=PLAIN, source="127.0.0.1"):
        with entered(self._namespace):
            connection = self.enter_context(socket.socket())
        connection.settimeout(60)
        connection.bind((source, 0))
        connection.connect(("127.0.0.1", port))
        return connection

    def send(self, data, port=PLAIN, source="127.0.0.1"):
        connection = self.dial(port, source)
        if port == TLS:
            connection = self.enter_context(self._tls.wrap_socket(connection))
        connection.sendall(data)
        return connection

    def status(self, data, port=PLAIN, source="127.0.0.1"):
        return read_status(self.send(data, port, source))
