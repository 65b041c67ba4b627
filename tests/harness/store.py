"""SeaweedFS as a rack's S3 server, in the network namespace of its switch."""

import contextlib
import http.server
import json
import secrets
import socketserver
import subprocess
import threading

import requests

from tests.harness.node import REPO
from tests.harness.wait import wait_for

BUCKET = "rack"
FILER = "http://127.0.0.1:8888"


def first_object(parcel):
    return f"parcels/{parcel}/0"


def damaged(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@contextlib.contextmanager
def store_without_listing(switch):
    """Answers as AWS does to a key without s3:ListBucket, which SeaweedFS cannot: 403 for an object that is missing."""
    objects = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, status, body=b""):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_PUT(self):
            objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(200)

        def do_GET(self):
            self.answer(200 if self.path in objects else 403, objects.get(self.path, b""))

        def do_HEAD(self):
            self.answer(200 if self.path in objects else 403)

        def do_DELETE(self):
            del objects[self.path]
            self.answer(204)

    with switch.inside():
        server = socketserver.TCPServer((switch.address, 0), Handler)
    with server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://{switch.address}:{server.server_address[1]}/{BUCKET}"
        finally:
            server.shutdown()


class Store:
    """The tests go around S3, to the filer behind it."""

    def __init__(self, switch, directory):
        self.switch, self.directory = switch, directory
        self.url = f"http://{switch.address}:8333/{BUCKET}"
        self.access_key, self.secret_key = "tester", secrets.token_hex(16)
        self._process = None

        layer = subprocess.run([REPO / "scripts/layers/seaweedfs"], check=True, text=True, stdout=subprocess.PIPE)
        login = {"accessKey": self.access_key, "secretKey": self.secret_key}
        identity = {"name": "tester", "credentials": [login], "actions": ["Admin", "Read", "Write"]}
        (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        # Its parts talk through sockets with fixed names in /tmp, which a second server would take over.
        own_tmp = 'mount --bind . /mnt && mount -t tmpfs tmpfs /tmp && cd /mnt && exec "$@"'
        self._command = [
            *("unshare", "--mount", "sh", "-c", own_tmp, "sh"),
            *(f"{layer.stdout.strip()}/bin/weed", "server", "-dir=/mnt", "-ip=127.0.0.1", "-ip.bind=0.0.0.0"),
            *("-master.volumeSizeLimitMB=1024", "-master.electionTimeout=1s", "-volume.max=64"),
            *("-s3", "-s3.config=/mnt/s3.json"),
        ]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.switch.inside(), (self.directory / "log").open("a") as log:
            self._process = subprocess.Popen(self._command, cwd=self.directory, stdout=log, stderr=log)

        def works():
            try:
                self.write("ready", b"yes")
                return self._request("GET", self.url).status_code == 403
            except requests.RequestException:
                return False

        wait_for(works, "SeaweedFS", timeout=120, interval=0.5)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _request(self, method, url, **options):
        with self.switch.inside(), requests.Session() as http:
            http.trust_env = False
            return http.request(method, url, timeout=30, **options)

    def read(self, key):
        response = self._request("GET", f"{FILER}/buckets/{BUCKET}/{key}")
        response.raise_for_status()
        return response.content

    def write(self, key, content):
        self._request("PUT", f"{FILER}/buckets/{BUCKET}/{key}", data=content).raise_for_status()

    def remove(self, key):
        self._request("DELETE", f"{FILER}/buckets/{BUCKET}/{key}").raise_for_status()

    def keys(self, prefix):
        """Of the objects below a directory, however deep."""
        url = f"{FILER}/buckets/{BUCKET}/{prefix}/"
        response = self._request("GET", url, params={"limit": 100_000}, headers={"Accept": "application/json"})
        found = set()
        for entry in (response.json()["Entries"] or []) if response.ok else []:
            key = entry["FullPath"].removeprefix(f"/buckets/{BUCKET}/")
            found |= self.keys(key) if entry["Mode"] >> 31 else {key}
        return found
