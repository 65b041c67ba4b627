"""Test builds of the node's programs, and a way to run them on a node in the place of the real ones."""

import base64
import contextlib
import shutil
import subprocess

from tests.harness import inside
from tests.harness.internet import entered, feed
from tests.harness.node import REPO

DIRECTORY = REPO / "build/containment"
OVERLAY = "/run/replaced"
INTRUDER = "tests/containment/intruder"
GATEWAY = "/usr/lib/space/space-gateway"


class Build:
    """A copy of the sources, so that the checkout never holds a program without one of its defences."""

    def __init__(self):
        self.sources, self.output = DIRECTORY / "sources", DIRECTORY / "output"
        shutil.rmtree(DIRECTORY, ignore_errors=True)
        shutil.copytree(REPO, self.sources, symlinks=True, ignore=self._not_sources)
        self._run("meson", "setup", "--prefix=/usr", "--buildtype=plain", "-Dwerror=false", self.output, self.sources)

    @staticmethod
    def _not_sources(directory, names):
        return [name for name in names if directory == str(REPO) and (name == "build" or name.startswith("."))]

    @staticmethod
    def _run(*command):
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert result.returncode == 0, result.stdout

    def program(self, target):
        self._run("ninja", "-C", self.output, target)
        return (self.output / target).read_bytes()

    def files(self):
        """What a defence can be in, by its path on a node."""
        programs = {
            f"/usr/lib/space/space-{name}": self.program(f"src/{name}/space-{name}")
            for name in ("hostd", "gateway", "egress")
        }
        unit = (self.sources / "units/space-hostd.service").read_bytes()
        return programs | {"/usr/lib/systemd/system/space-hostd.service": unit}

    @contextlib.contextmanager
    def edited(self, edits):
        originals = {path: (self.sources / path).read_text() for path, _, _ in edits}
        try:
            for path, old, new in edits:
                text = (self.sources / path).read_text()
                assert text.count(old) == 1, f"{path} no longer has exactly one {old!r}"
                (self.sources / path).write_text(text.replace(old, new))
            yield
        finally:
            for path, text in originals.items():
                (self.sources / path).write_text(text)


def restart_daemons(node):
    node.run("systemctl daemon-reload && systemctl reset-failed && systemctl stop space-hostd space-egress")

    # The firewall is made again when the next gateway starts. Only containers run the builds that lack it.
    if node.kind == "container":
        with entered(node.root.parent / "ns/net"):
            feed("nft -f -", "destroy table inet space_egress")
    node.run("systemctl start space-hostd space-egress")


@contextlib.contextmanager
def replaced(node, files):
    """Puts the contents in the place of the files, by their paths. What runs already goes on as it is.

    A jail gets /usr without the mounts below it, so the files there are laid over it as a whole.
    """
    # A spare that was started meanwhile would keep the replaced program.
    inside.stocked(node)
    mounts = [("/usr", f"-t overlay -o lowerdir={OVERLAY}/usr:/usr overlay")]
    for path, contents in files.items():
        script = f"base64 --decode | install -D /dev/stdin {OVERLAY}{path}"
        node.run(script, input=base64.b64encode(contents).decode())
        if not path.startswith("/usr/"):
            mounts.append((path, f"--bind -o exec {OVERLAY}{path}"))

    try:
        node.run(" && ".join([f"mkdir -p {OVERLAY}/usr", *(f"mount {how} {where}" for where, how in mounts)]))
        restart_daemons(node)
        yield
    finally:
        node.run(f"umount --lazy {' '.join(where for where, _ in mounts)} && rm -r {OVERLAY}")
        restart_daemons(node)
        node.wait_ready()
