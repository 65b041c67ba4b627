"""A web server that speaks HTTP/1.1 and HTTP/2, serves any host, and notes every request and every byte."""

import gzip
import hashlib
import http.server
import io
import os
import ssl
import subprocess
import threading
import time
import zipfile
from dataclasses import dataclass
from urllib.parse import unquote

import h2.config
import h2.connection
import h2.events
import h2.exceptions

BLOCK = bytes(range(256)) * 256


def server_tls(certificate, key, protocols=("h2", "http/1.1")):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(protocols)
    return context


@dataclass
class Request:
    version: str
    method: str
    path: str
    headers: dict
    body: bytes
    address: str
    peer: str

    @property
    def host(self):
        return self.headers.get(":authority") or self.headers.get("host")


class Overheard(io.RawIOBase):
    def __init__(self, connection, heard):
        self.connection, self.heard = connection, heard

    def readable(self):
        return True

    def readinto(self, buffer):
        count = self.connection.recv_into(buffer)
        self.heard += buffer[:count]
        return count


class Http1(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.rfile = io.BufferedReader(Overheard(self.request, self.server.heard))

    def log_message(self, *_):
        pass

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return bytes(body)

    def answer(self):
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        status, fields, body = self.server.answer(
            self.request, "1.1", self.command, self.path, headers, self.read_body()
        )
        is_whole = isinstance(body, bytes)
        fields |= {"content-length": len(body)} if is_whole else {"transfer-encoding": "chunked"}
        self.send_response(status)
        for name, value in fields.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        for piece in [body] if is_whole else body:
            self.wfile.write(piece if is_whole else b"%x\r\n%s\r\n" % (len(piece), piece))
        if not is_whole:
            self.wfile.write(b"0\r\n\r\n")


class Http2:
    """Answers one request at a time, and takes in the others meanwhile."""

    def __init__(self, socket, web):
        self.socket, self.web, self.streams, self.whole = socket, web, {}, []
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False, header_encoding="latin-1"))

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def receive(self):
        if not (data := self.socket.recv(65536)):
            raise ConnectionResetError
        for event in self.h2.receive_data(data):
            if isinstance(event, h2.events.RequestReceived):
                self.streams[event.stream_id] = dict(event.headers), bytearray()
                self.web.heard += repr(event.headers).encode()
            elif isinstance(event, h2.events.DataReceived):
                self.streams[event.stream_id][1].extend(event.data)
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, h2.events.StreamEnded):
                self.whole.append(event.stream_id)
        self.flush()

    def answer(self, stream):
        headers, sent = self.streams.pop(stream)
        status, fields, body = self.web.answer(
            self.socket, "2", headers[":method"], headers[":path"], headers, bytes(sent)
        )
        self.h2.send_headers(stream, [(":status", str(status)), *fields.items()])
        for piece in [] if headers[":method"] == "HEAD" else [body] if isinstance(body, bytes) else body:
            while piece:
                while not (room := min(self.h2.local_flow_control_window(stream), self.h2.max_outbound_frame_size)):
                    self.receive()
                self.h2.send_data(stream, piece[:room])
                piece = piece[room:]
                self.flush()
        self.h2.send_headers(stream, [("x-trailer", headers.get("authorization", "end"))], end_stream=True)
        self.flush()

    def serve(self):
        self.h2.initiate_connection()
        try:
            while True:
                self.answer(self.whole.pop(0)) if self.whole else self.receive()
        except h2.exceptions.ProtocolError:
            pass


class Web:
    def __init__(self, directory):
        self.directory = directory
        self.heard = bytearray()
        self.git_login = None

    def reset(self):
        self.requests, self.go_on = [], threading.Event()
        self.heard.clear()

    def serve(self, connection):
        with connection:
            if isinstance(connection, ssl.SSLSocket) and connection.selected_alpn_protocol() == "h2":
                Http2(connection, self).serve()
            else:
                Http1(connection, connection.getpeername(), self)

    def answer(self, connection, *parts):
        request = Request(*parts, connection.getsockname()[0], connection.getpeername()[0])
        self.requests.append(request)
        page, _, rest = request.path.partition("?")[0].removeprefix("/").partition("/")
        return getattr(self, f"page_{page}", self.page_hello)(request, rest)

    def page_hello(self, request, _):
        return 200, {}, f"hello from {request.host}".encode()

    def page_echo(self, request, how):
        """Reflects the credential, as a careless server does."""
        credential = request.headers.get("authorization", "none")
        fields, body = {"x-seen": credential}, f"<{credential}>".encode()

        def drip():
            for i in range(0, len(body), 5):
                yield body[i : i + 5]
                time.sleep(0.02)

        if how == "always-gzip" or "gzip" in request.headers.get("accept-encoding", ""):
            return 200, fields | {"content-encoding": "gzip"}, gzip.compress(body)
        return 200, fields, drip() if how == "drip" else body

    def page_blocks(self, _, count):
        return 200, {}, (BLOCK for _ in range(int(count)))

    def page_digest(self, request, _):
        return 200, {}, hashlib.sha256(request.body).hexdigest().encode()

    def page_events(self, *_):
        """Sends its second event only when the test says so."""

        def events(go_on):
            yield b"data: first\n\n"
            go_on.wait(300)
            yield b"data: second\n\n"

        return 200, {"content-type": "text/event-stream"}, events(self.go_on)

    def page_files(self, _, name):
        path = self.directory / "files" / unquote(name)
        if path.is_dir():
            path /= "index.html"
        kind = "text/html" if path.suffix == ".html" else "application/octet-stream"
        return (200, {"content-type": kind}, path.read_bytes()) if path.is_file() else (404, {}, b"missing")

    def publish_wheel(self, name):
        directory, wheel = self.directory / "files/pypi" / name, f"{name}-1.0-py3-none-any.whl"
        directory.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(directory / wheel, "w") as archive:
            archive.writestr(f"{name}.py", "print('from the wheel')")
            about = f"{name}-1.0.dist-info"
            archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            archive.writestr(f"{about}/RECORD", "")
        (directory / "index.html").write_text(f'<!DOCTYPE html><a href="{wheel}">{wheel}</a>')

    def page_simple(self, request, name):
        """The published wheels, where PyPI has its own."""
        return self.page_files(request, f"pypi/{name}")

    def page_git(self, request, name):
        if request.headers.get("authorization") != self.git_login:
            return 401, {"www-authenticate": 'Basic realm="git"'}, b"who are you"
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.directory / "git"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": f"/{name}",
            "QUERY_STRING": request.path.partition("?")[2],
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        output = subprocess.run(
            ["git", "http-backend"], env=environment, input=request.body, capture_output=True, check=True
        ).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        return (
            200,
            {name.lower(): value for name, value in (line.split(": ", 1) for line in head.decode().split("\r\n"))},
            body,
        )
