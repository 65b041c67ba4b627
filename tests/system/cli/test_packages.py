"""What `make dist` gives works on hosts that have nothing of the checkout, and a clone can start a node.

The hosts are directories that spacectl is chrooted into, in the node's network namespace, which has no route out.
"""

import hashlib
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.harness.client import Client, unique
from tests.harness.node import REPO

VERSION = "9.8.7~rc1"
PLAIN_URL = "http://127.0.0.1:8080"
RESOLVER = "127.0.0.99"
BUNDLES = [
    "etc/ssl/certs/ca-certificates.crt",
    "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "etc/pki/tls/certs/ca-bundle.crt",
    "etc/ssl/ca-bundle.pem",
    "etc/ssl/cert.pem",
]


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout.strip()


def in_nodes_network(node):
    if node.kind != "container":
        pytest.skip("the hosts are in a container's network namespace")
    return ["nsenter", f"--net={node.root}/proc/1/ns/net"]


class Host:
    def __init__(self, root, api):
        self.root, self.patience = root, api.patience
        self.enter = [*in_nodes_network(api.node), "chroot", root]
        self.environment = {"PATH": "/usr/sbin:/usr/bin", "SPACE_API_URL": PLAIN_URL, "SPACE_API_TOKEN": api.key}

    def write(self, path, data):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(data.encode() if isinstance(data, str) else data)

    def text(self, *command, **variables):
        return output(*self.enter, *command, env=self.environment | variables, input="", timeout=self.patience)

    def failure(self, *command, **variables):
        result = subprocess.run(
            [*self.enter, *command], env=self.environment | variables, capture_output=True, text=True
        )
        assert result.returncode == 125, result
        return result.stderr

    def reaches(self, url, **variables):
        return "organization_id" in json.loads(
            self.text("spacectl", "api", "GET", "/v1/whoami", SPACE_API_URL=url, **variables)
        )


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    output(REPO / "scripts/dist", directory, env=os.environ | {"VERSION": VERSION})
    with tarfile.open(directory / f"spacectl_{VERSION}_linux_amd64.tar.gz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture
def bare(dist, tenant, tmp_path):
    """A root with nothing but the program."""
    (tmp_path / "usr/bin").mkdir(parents=True)
    shutil.copy(dist / f"spacectl_{VERSION}/spacectl", tmp_path / "usr/bin")
    return Host(tmp_path, tenant)


def test_one_file_gives_every_version(node, admin):
    version = (REPO / "VERSION").read_text().strip()
    assert output(node.spacectl, "--version") == f"spacectl {version}"
    assert admin.get("/v1/status")["version"] == admin.get("/openapi.json")["info"]["version"] == version


@pytest.mark.parametrize("version", ["v1", "1 2", "1-"])
def test_a_bad_version_is_refused(tmp_path, version):
    environment = os.environ | {"VERSION": version}
    result = subprocess.run([REPO / "scripts/dist", tmp_path], env=environment, capture_output=True, text=True)
    assert result.returncode == 1 and version in result.stderr.splitlines()[-1]
    assert list(tmp_path.iterdir()) == []


def test_the_checksums_and_the_licences_are_whole(dist):
    sums = dict(reversed(line.split()) for line in (dist / "SHA256SUMS").read_text().splitlines())
    assert sums == {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in dist.glob("*_amd64.*")}

    licences = dist / f"spacectl_{VERSION}/licenses"
    sources = {line.split()[0] for line in (licences / "SOURCES").read_text().splitlines()}
    assert sources >= {"curl", "glibc", "jansson", "libarchive", "nghttp2", "openssl", "wslay", "zlib"}
    assert all("opyright" in (licences / f"{name}.copyright").read_text() for name in sources)
    assert (licences / "common-licenses/LGPL-2.1").is_file()


def test_the_deb_installs_on_a_clean_debian_and_runs_a_command(dist, tenant, tmp_path):
    root = tmp_path / "debian"
    output("cp", "--archive", "--reflink=auto", output(REPO / "scripts/layers/older-debian"), root)
    debian = Host(root, tenant)
    shutil.copy(dist / f"spacectl_{VERSION}_amd64.deb", root / "tmp/spacectl.deb")

    debian.text("apt-get", "install", "--yes", "/tmp/spacectl.deb")
    assert debian.text("dpkg-query", "--show", "spacectl") == f"spacectl\t{VERSION}"
    assert debian.text("dpkg", "--verify", "spacectl") == ""
    assert debian.text("spacectl", "--version") == f"spacectl {VERSION}"
    assert VERSION in debian.text("zcat", "/usr/share/man/man1/spacectl.1.gz").splitlines()[0]
    assert debian.text("bash", "-c", ". /usr/share/bash-completion/completions/spacectl; complete -p spacectl")
    assert debian.text("spacectl", "run", "--", "python3", "-c", "print(6 * 7)") == "42"

    # The host's locales serve, and its modules for name services are not loaded.
    debian.write("etc/nsswitch.conf", "hosts: compat [!SUCCESS=return]\n")
    debian.write("etc/hosts", "127.0.0.1 node.test\n")
    debian.text("spacectl", "create", "--name", "café")
    assert "café" in debian.text("spacectl", "ls", LANG="C.UTF-8", SPACE_API_URL="http://node.test:8080")

    debian.text("dpkg", "--purge", "spacectl")
    assert not list(root.glob("usr/**/spacectl*"))
    shutil.rmtree(root)


def test_the_file_alone_runs_commands_and_copies_files(bare, shared):
    bare.write("site/é €.txt", "copied")
    bare.text("spacectl", "cp", "/site", f"{shared.id}:", LANG="en_US.UTF-8")
    assert bare.text("spacectl", "exec", shared.id, "cat", "site/é €.txt") == "copied"
    bare.text("spacectl", "cp", f"{shared.id}:site", "/back")
    assert (bare.root / "back/é €.txt").read_text() == "copied"
    assert "42" in bare.text("spacectl", "shell", shared.id, "expr", "6", "*", "7")


def test_it_resolves_names(node, bare):
    assert bare.reaches("http://api.sandbox.localhost:8080", http_proxy="http://127.0.0.1:1")
    bare.write("etc/hosts", "127.0.0.1 listed.test\n")
    assert bare.reaches("http://listed.test:8080")

    bare.write("etc/resolv.conf", f"nameserver {RESOLVER}\n")
    options = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"]
    options += [f"--listen-address={RESOLVER}", "--address=/served.test/127.0.0.1", "--local=/test/"]
    with subprocess.Popen([*in_nodes_network(node), "dnsmasq", *options], stderr=subprocess.PIPE) as resolver:
        try:
            assert b"started" in resolver.stderr.readline()
            assert bare.reaches("http://served.test:8080")
        finally:
            resolver.kill()


@pytest.mark.parametrize("path", [*BUNDLES, "elsewhere.pem"])
def test_it_finds_the_hosts_cas(node, bare, path):
    assert "SPACE_CA_FILE" in bare.failure("spacectl", "ls", SPACE_API_URL="https://localhost")
    bare.write(path, Client(node, None).request("GET", "/ca.crt").content)
    bare.write("usr/lib/ssl/openssl.cnf", "config_diagnostics = 1\nopenssl_conf = missing\n")
    assert bare.reaches("https://localhost", **({} if path in BUNDLES else {"SSL_CERT_FILE": f"/{path}"}))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_it_reads_settings_in_utf_16(bare, encoding):
    bare.write("good", "\ufeff# é 😀\r\nhostname = node\r\n".encode(encoding))
    bare.text("spacectl", "node", "check", "/good")
    bare.write("named", "\ufeffé😀 = 1".encode(encoding))
    assert "".join(f"\\x{byte:02x}" for byte in "é😀".encode()) in bare.failure("spacectl", "node", "check", "/named")
    for broken in ["\ufeff#\ud83dx".encode(encoding, "surrogatepass"), "\ufeff#".encode(encoding) + b"x"]:
        bare.write("broken", broken)
        assert "not valid UTF-16" in bare.failure("spacectl", "node", "check", "/broken")


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_make_run_works_in_a_fresh_clone():
    """It clones what is committed. The tools tree has no make, so it runs the scripts of `make run` itself."""
    environment = os.environ | {"NODE": unique("clone"), "PORT": "auto", "OFFLINE": "1"}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        clone = Path(directory, "space-node")
        output("git", "-c", "safe.directory=*", "clone", "--depth=1", REPO.as_uri(), clone)
        try:
            output("scripts/build", cwd=clone, env=environment)
            assert "Linux" in output("scripts/run", "container", cwd=clone, env=environment)
            script = f". build/node-{environment['NODE']}.env; build/spacectl run -- python3 -c 'print(6 * 7)'"
            assert output("bash", "-c", script, cwd=clone, input="") == "42"
            assert output("git", "status", "--porcelain", cwd=clone) == ""
        finally:
            output("scripts/node/destroy", cwd=clone, env=environment)
