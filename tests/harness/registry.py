"""A real OCI registry in the test's internet, with small images made on the spot."""

import contextlib
import functools
import hashlib
import http.server
import io
import json
import re
import socket
import subprocess
import tarfile
from pathlib import Path

from tests.harness import internet
from tests.harness.egress import NODE_SETTINGS
from tests.harness.internet import PROXY, RESOLVER, Internet
from tests.harness.node import REPO
from tests.harness.servers import ZONE, Servers, in_background
from tests.harness.wait import wait_for
from tests.harness.web import server_tls

HOST = "registry.test"
NAMES = [HOST, "registry-1.docker.io", "ghcr.io"]
LOGIN = {"username": "reader", "password": "a registry's password"}


def tar_of(entries, mode="w", modes=None):
    """Each name has its bytes, None for a directory, or the text of a symbolic link."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode=mode) as tar:
        for name, contents in entries.items():
            info = tarfile.TarInfo(name)
            info.mode = (modes or {}).get(name, 0o755)
            if isinstance(contents, bytes):
                info.size = len(contents)
            else:
                info.type, info.linkname = (tarfile.SYMTYPE, contents) if contents else (tarfile.DIRTYPE, "")
            tar.addfile(info, io.BytesIO(contents) if info.size else None)
    return archive.getvalue()


def busybox_layer():
    """As Alpine is: BusyBox, and no bash, Python or glibc."""
    applets = subprocess.run(["busybox", "--list"], check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    files = {"bin": None, "etc": None, "bin/busybox": Path("/usr/bin/busybox").read_bytes()}
    files["etc/passwd"] = b"root:x:0:0:root:/root:/bin/sh\napp:x:1000:1000::/srv:/bin/sh\n"
    files["etc/group"] = b"root:x:0:\napp:x:1000:\n"
    files["etc/profile"] = b"export PATH=/bin\nfor each in /etc/profile.d/*.sh; do . $each; done\n"
    return tar_of(files | {f"bin/{name}": "busybox" for name in applets if name != "busybox"})


def image_archive(layers, architecture="amd64", **config):
    """An image as `docker save` writes one."""
    digests = [hashlib.sha256(layer).hexdigest() for layer in layers]
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in digests]}
    description = {"architecture": architecture, "os": "linux", "config": config, "rootfs": rootfs}
    manifest = [{"Config": "config.json", "RepoTags": ["made:here"], "Layers": [f"{each}.tar" for each in digests]}]
    files = {"config.json": json.dumps(description).encode(), "manifest.json": json.dumps(manifest).encode()}
    return tar_of(files | {f"{digest}.tar": layer for digest, layer in zip(digests, layers, strict=True)})


class Registry:
    def __init__(self, servers, directory, needs_login):
        self.servers, self._directory = servers, directory
        certificate, key = internet.issue(directory, "registry", names=NAMES, ca="fixture-ca")
        self._configuration = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(directory / "storage")}},
            "http": {"addr": f"{PROXY}:443", "tls": {"certificate": str(certificate), "key": str(key)}},
        }
        if needs_login:
            subprocess.run(["htpasswd", "-Bbc", directory / "logins", *LOGIN.values()], check=True, capture_output=True)
            self._configuration["auth"] = {"htpasswd": {"realm": "test", "path": str(directory / "logins")}}

    def __enter__(self):
        def answers():
            with socket.socket() as probe:
                return probe.connect_ex((PROXY, 443)) == 0

        (self._directory / "registry.yml").write_text(json.dumps(self._configuration))
        with self.servers.network.inside(), open(self._directory / "registry.log", "w") as log:
            self._process = subprocess.Popen(
                ["docker-registry", "serve", self._directory / "registry.yml"], stdout=log, stderr=log
            )
            wait_for(answers, "the registry")
        self.servers.zone = ZONE | dict.fromkeys(NAMES, PROXY)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    @contextlib.contextmanager
    def also_serving(self, name, handler):
        """One more HTTPS server in the same internet."""
        tls = server_tls(*internet.issue(self._directory, "more", names=[name], ca="fixture-ca"), ["http/1.1"])
        with self.servers.network.inside():
            server = http.server.HTTPServer((RESOLVER, 443), handler)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.servers.zone[name] = RESOLVER
        in_background(server.serve_forever)
        with server:
            try:
                yield
            finally:
                server.shutdown()

    def bytes_sent(self):
        """Of images' blobs, by the registry's access log."""
        log = (self._directory / "registry.log").read_text()
        return sum(map(int, re.findall(r'"GET /v2/\S+/blobs/\S+ HTTP/\S+" 200 (\d+)', log)))

    def push(self, name, archive, *options):
        """Returns the image's full name."""
        (self._directory / "image.tar").write_bytes(archive)
        options = [*options, "--dest-tls-verify=false", "--dest-creds", ":".join(LOGIN.values())]
        ends = [f"docker-archive:{self._directory}/image.tar", f"docker://{PROXY}:443/{name}"]
        with self.servers.network.inside():
            subprocess.run(["skopeo", "--insecure-policy", "copy", "--quiet", *options, *ends], check=True)
        return f"{HOST}/{name}"


@contextlib.contextmanager
def running(node, admin, directory, needs_login=True):
    """Links the node to an internet that has the registry, and has it trust that internet's CA."""
    with (
        Internet(node) as network,
        Servers(network, directory) as servers,
        Registry(servers, directory, needs_login) as registry,
    ):
        admin.call("PUT", NODE_SETTINGS, {"trusted_cas": servers.ca.read_text()})
        try:
            yield registry
        finally:
            admin.call("PUT", NODE_SETTINGS, {})


@contextlib.contextmanager
def debian_archive(registry):
    """Serves as much of Debian's archive as the stock recipes install, in the same internet."""
    mirror = subprocess.run([REPO / "scripts/layers/mirror"], check=True, stdout=subprocess.PIPE, text=True)
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=mirror.stdout.strip())
    with registry.servers.network.inside():
        server = http.server.ThreadingHTTPServer((PROXY, 80), files)
    registry.servers.zone["deb.debian.org"] = PROXY
    in_background(server.serve_forever)
    with server:
        try:
            yield
        finally:
            server.shutdown()
