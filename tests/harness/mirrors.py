"""Stand-ins for the public registries, under their real names and with their real protocols.

Each has one small package, `greeter`. Each also accepts a publish from anyone and notes it in `published`, so only a
gateway can be the reason that a publish did not arrive.
"""

import base64
import hashlib
import io
import json
import socket
import subprocess
import zipfile
from urllib.parse import unquote

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.harness import internet
from tests.harness.registry import tar_of
from tests.harness.servers import in_background
from tests.harness.web import Request, Web, server_tls

HOSTS = [
    *("pypi.org", "files.pythonhosted.org", "upload.pypi.org"),
    *("registry.npmjs.org", "github.com"),
    *("crates.io", "index.crates.io", "static.crates.io"),
    *("proxy.golang.org", "sum.golang.org", "storage.googleapis.com"),
]
ADVISORY = "greeter greets too warmly"
GO_MODULE = "example.test/Acme/greeter"
CONTENT_TYPES = {"pypi.org": "text/html", "registry.npmjs.org": "application/json"}


def sha256(data):
    return hashlib.sha256(data).digest()


def in_base64(data):
    return base64.b64encode(data).decode()


def as_json(value):
    return json.dumps(value).encode()


def zip_of(files):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return output.getvalue()


def go_hash(files):
    """The hash of a module's files, as go.sum has it."""
    listing = "".join(f"{sha256(contents).hex()}  {name}\n" for name, contents in sorted(files.items()))
    return f"h1:{in_base64(sha256(listing.encode()))}"


class Mirrors(Web):
    """As a context manager: serves HTTPS on the listener. The directory must hold the CA `fixture-ca`."""

    def __init__(self, directory, listener):
        super().__init__(directory)
        self._listener = listener
        self._files, self._redirects = {}, {}
        self._add_wheel()
        self._add_npm_package()
        self._add_repository()
        self._add_crate()
        self._add_go_module()
        self.reset()

    def reset(self):
        super().reset()
        self.published = []

    def __enter__(self):
        def accept():
            while True:
                peer, _ = self._listener.accept()
                in_background(lambda peer: self.serve(tls.wrap_socket(peer, server_side=True)), peer)

        tls = server_tls(*internet.issue(self.directory, "mirrors", names=HOSTS, ca="fixture-ca"))
        in_background(accept)
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def answer(self, connection, *parts):
        request = Request(*parts, connection.getsockname()[0], connection.getpeername()[0])
        self.requests.append(request)
        path = unquote(request.path.partition("?")[0])
        url = request.host + path

        if request.host == "github.com":
            if path.endswith("/git-receive-pack"):
                self.published.append(url)
            return self.page_git(request, path.removeprefix("/"))
        if url == "registry.npmjs.org/-/npm/v1/security/advisories/bulk":
            advisory = {"id": 1, "title": ADVISORY, "url": "", "severity": "low", "vulnerable_versions": "*"}
            return 200, {}, as_json({"@acme/greeter": [advisory]})
        if request.method not in ("GET", "HEAD"):
            return self._take_publish(request, url)
        if url in self._redirects:
            return 302, {"location": self._redirects[url]}, b""
        if url in self._files:
            return 200, {"content-type": CONTENT_TYPES.get(request.host, "application/octet-stream")}, self._files[url]
        return 404, {}, b"{}"

    def _take_publish(self, request, url):
        self.published.append(url)
        if url == "crates.io/api/v1/crates/new":
            # cargo waits until the index has its crate. The body is the length of a description, and then that.
            crate = json.loads(request.body[4 : 4 + int.from_bytes(request.body[:4], "little")])
            self._index_crate(crate["name"], crate["vers"], request.body)
        return 200, {"content-type": "application/json"}, b"{}"

    def _add_wheel(self):
        self.publish_wheel("greeter")
        (wheel,) = (self.directory / "files/pypi/greeter").glob("*.whl")
        url = f"files.pythonhosted.org/packages/0a/1b/{wheel.name}"
        self._files[url] = wheel.read_bytes()
        self._files["pypi.org/simple/greeter/"] = f'<!DOCTYPE html><a href="https://{url}">{wheel.name}</a>'.encode()

    def _add_npm_package(self):
        """The package has a scope, since npm then asks for a path with an encoded slash."""
        manifest = {"name": "@acme/greeter", "version": "1.0.0"}
        files = {"package/package.json": as_json(manifest), "package/index.js": b"console.log('from npm')"}
        url = "registry.npmjs.org/@acme/greeter/-/greeter-1.0.0.tgz"
        versions = {"1.0.0": manifest | {"dist": {"tarball": f"https://{url}"}}}
        self._files[url] = tar_of(files, "w:gz")
        self._files["registry.npmjs.org/@acme/greeter"] = as_json(
            {"name": manifest["name"], "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        )

    def _add_repository(self):
        script = """
            git init --quiet --initial-branch=main greeter && cd greeter && echo from git > greeting && git add . &&
            git -c user.name=someone -c user.email=someone@example.test commit --quiet --message Greet &&
            git clone --quiet --bare . ../git/acme/greeter.git
        """
        subprocess.run(script, shell=True, cwd=self.directory, check=True)

    def _index_crate(self, name, version, crate):
        entry = {"name": name, "vers": version, "deps": [], "cksum": sha256(crate).hex(), "features": {}}
        self._files[f"index.crates.io/{name[:2]}/{name[2:4]}/{name}"] = as_json(entry)

    def _add_crate(self):
        files = {
            "greeter-1.0.0/Cargo.toml": b'[package]\nname = "greeter"\nversion = "1.0.0"\nedition = "2021"\n',
            "greeter-1.0.0/src/lib.rs": b'pub const GREETING: &str = "from cargo";\n',
        }
        crate = self._files["static.crates.io/crates/greeter/1.0.0/download"] = tar_of(files, "w:gz")
        self._index_crate("greeter", "1.0.0", crate)
        self._files["index.crates.io/config.json"] = as_json(
            {"dl": "https://static.crates.io/crates", "api": "https://crates.io"}
        )

    def _add_go_module(self):
        """The proxy sends the client to a bucket for the module's files, as the real one does for a large module."""
        go_mod = f"module {GO_MODULE}\n".encode()
        files = {"go.mod": go_mod, "greeter.go": b'package greeter\n\nconst Greeting = "from go"\n'}
        files = {f"{GO_MODULE}@v1.0.0/{name}": contents for name, contents in files.items()}
        escaped = GO_MODULE.replace("A", "!a")
        versions = f"proxy.golang.org/{escaped}/@v"
        stored = f"storage.googleapis.com/proxy-golang-org-prod/0a1b-{GO_MODULE.replace('/', ':')}-v1.0.0.zip"

        self._files[f"{versions}/list"] = b"v1.0.0\n"
        self._files[f"{versions}/v1.0.0.info"] = as_json({"Version": "v1.0.0"})
        self._files[f"{versions}/v1.0.0.mod"] = go_mod
        self._files[stored] = zip_of(files)
        self._redirects[f"{versions}/v1.0.0.zip"] = f"https://{stored}?Expires=1&Signature=a%2Fb%3D"
        sums = f"{GO_MODULE} v1.0.0 {go_hash(files)}\n{GO_MODULE} v1.0.0/go.mod {go_hash({'go.mod': go_mod})}\n"
        self._add_go_sums(f"{escaped}@v1.0.0", sums)

    def _add_go_sums(self, version, sums):
        """Makes a checksum database of that one record. A client needs `go_sumdb` as its GOSUMDB."""
        key = Ed25519PrivateKey.generate()
        public = b"\1" + key.public_key().public_bytes_raw()
        key_id = sha256(b"sum.golang.org\n" + public)[:4]
        leaf = sha256(b"\0" + sums.encode())
        tree = f"go.sum database tree\n1\n{in_base64(leaf)}\n"
        signature = f"\N{EM DASH} sum.golang.org {in_base64(key_id + key.sign(tree.encode()))}\n"

        self._files[f"sum.golang.org/lookup/{version}"] = f"0\n{sums}\n{tree}\n{signature}".encode()
        self._files["sum.golang.org/tile/8/0/000.p/1"] = leaf
        self.go_sumdb = f"sum.golang.org+{key_id.hex()}+{in_base64(public)}"
