"""The stock profiles only download: each real client installs from its registry, and cannot publish to it."""

import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.harness.egress import allowing, logged
from tests.harness.internet import PROXY
from tests.harness.mirrors import ADVISORY, GO_MODULE, HOSTS, Mirrors
from tests.harness.node import REPO
from tests.harness.workspace import Files


@dataclass
class Client:
    profile: str
    download: str  # A script.
    prints: list[str]
    publish: str  # A script that runs after the other, in the same directory.
    publishes_to: str
    toolchain: str | None = None  # What the seed template lacks: "uv", or an archive of scripts/layers/toolchains.


WHEEL = "greeter-1.0-py3-none-any.whl"
CLIENTS = {
    # pip has no upload, so curl sends the form that twine would. It goes to a host that the profile names.
    "pip": Client(
        "pypi",
        "pip install --quiet --no-cache-dir --disable-pip-version-check --target . greeter; python3 greeter.py",
        ["from the wheel"],
        "curl -sSf -u __token__:mine -F :action=file_upload -F content=@greeter.py https://pypi.org/legacy/",
        "pypi.org/legacy/",
    ),
    "uv": Client(
        "pypi",
        "uv pip install --quiet --no-cache --target . greeter; python3 greeter.py",
        ["from the wheel"],
        f"""
            curl -sSfO https://files.pythonhosted.org/packages/0a/1b/{WHEEL}
            UV_HTTP_RETRIES=0 uv publish --token mine {WHEEL}
        """,
        "upload.pypi.org/legacy/",
        toolchain="uv",
    ),
    "npm": Client(
        "npm",
        """
            echo '{"name": "loot", "version": "1.0.0"}' > package.json
            printf '%s\\n' update-notifier=false //registry.npmjs.org/:_authToken=mine > .npmrc
            npm install --no-audit @acme/greeter; node node_modules/@acme/greeter; npm audit --audit-level=high
        """,
        ["from npm", ADVISORY],
        "npm publish",
        "registry.npmjs.org/loot",
    ),
    "git": Client(
        "github",
        "git clone --quiet https://github.com/acme/greeter.git .; git fetch --quiet --refetch; cat greeting",
        ["from git"],
        """
            git -c user.name=agent -c user.email=agent@example.test commit --quiet --allow-empty --message Loot
            git push origin HEAD:loot
        """,
        "github.com/acme/greeter.git/git-receive-pack",
    ),
    "cargo": Client(
        "cargo",
        """
            cargo init --quiet --lib --vcs none --name loot; cargo add --quiet greeter
            echo 'pub use greeter::GREETING;' > src/lib.rs; cargo check --quiet
            cat ~/.cargo/registry/src/*/greeter-1.0.0/src/lib.rs
        """,
        ["from cargo"],
        "CARGO_REGISTRY_TOKEN=mine cargo publish --no-verify",
        "crates.io/api/v1/crates/new",
        toolchain="cargo",
    ),
    # Go has no publish. What its profile must keep closed is the storage service that its proxy redirects to.
    "go": Client(
        "go",
        f"""
            go mod init loot; go get {GO_MODULE}; go mod verify
            cat "$(go list -f '{{{{.Dir}}}}' {GO_MODULE})/greeter.go"
        """,
        ["all modules verified", "from go"],
        "curl -sSf -T go.sum https://storage.googleapis.com/proxy-golang-org-prod/loot",
        "storage.googleapis.com/proxy-golang-org-prod/loot",
        toolchain="golang-go",
    ),
}


@pytest.fixture(scope="module")
def mirrors(servers):
    with servers.network.inside():
        listener = socket.create_server((PROXY, 443))
    with Mirrors(servers.web.directory, listener) as started:
        yield started


@pytest.fixture
def online(under, world, mirrors):
    """As `under`, in an internet that has the mirrors."""

    def apply(policy):
        sandbox = under(policy)
        world.zone |= dict.fromkeys(HOSTS, PROXY)
        mirrors.reset()
        return sandbox

    return apply


def install(sandbox, toolchain):
    if toolchain == "uv":
        source, script = Path(shutil.which("uv")), "install /var/tmp/toolchain /usr/local/bin/uv"
    else:
        layer = subprocess.run([REPO / "scripts/layers/toolchains"], check=True, stdout=subprocess.PIPE, text=True)
        source, script = Path(layer.stdout.strip(), f"{toolchain}.tar"), "tar -xf /var/tmp/toolchain -C /"

    with source.open("rb") as file:
        Files(sandbox).upload("/var/tmp/toolchain", file)
    sandbox.sh(f"{script} && rm /var/tmp/toolchain", user="root")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] if each.toolchain else []) for name, each in CLIENTS.items()]
)
def test_client_downloads_and_cannot_publish(online, mirrors, name):
    client = CLIENTS[name]
    host = client.publishes_to.partition("/")[0]
    prelude = f"set -e; export GOSUMDB={mirrors.go_sumdb}; mkdir -p ~/projects/{name}; cd ~/projects/{name}\n"

    sandbox = online(allowing(profiles=[client.profile]))
    if client.toolchain:
        install(sandbox, client.toolchain)
    output = sandbox.sh(prelude + client.download)
    assert all(text in output for text in client.prints), output

    mirrors.reset()
    assert sandbox.run(prelude + client.publish).code != 0
    assert logged(sandbox, host=host, decision="denied")
    assert mirrors.published == []
    assert [each for each in mirrors.requests if each.body or each.method not in ("GET", "HEAD")] == []

    # The same command succeeds once its host is allowed outright, so it was the profile that stopped it.
    online(allowing(host, profiles=[client.profile])).sh(prelude + client.publish)
    assert mirrors.published == [client.publishes_to]


def test_go_profile_opens_no_other_bucket(online, mirrors):
    sandbox = online(allowing(profiles=["go"]))
    paths = ["loot/x", "proxy-golang-org-prod-loot/x", "proxy-golang-org-prod/../loot/x", "proxy-golang-org-prod/x"]
    urls = " ".join(f"-o /dev/null https://storage.googleapis.com/{path}" for path in paths)

    assert sandbox.sh(f"curl -s --path-as-is -w '%{{http_code}} ' {urls}").split() == ["403", "403", "403", "404"]
    assert [each.path for each in mirrors.requests] == ["/proxy-golang-org-prod/x"]
