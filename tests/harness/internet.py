"""An "internet" for a node: a network namespace of the test's own, linked to the node and to nothing else."""

import contextlib
import json
import os
import subprocess

from tests.harness import guest
from tests.harness.lan import own_network
from tests.harness.wait import wait_for

NODE, NODE_SECOND = "198.51.100.1", "198.51.100.2"
GOOD, BAD, CDN, PROXY, RESOLVER = (f"198.51.100.{n}" for n in (10, 11, 12, 13, 53))
LAN, METADATA = "10.99.0.5", "169.254.169.254"
NODE_V6, BAD_V6 = "2001:db8::1", "2001:db8::11"

COUNTERS = """
table inet arrivals {
    set v4 { type ipv4_addr; flags dynamic; counter; }
    set v6 { type ipv6_addr; flags dynamic; counter; }
    chain arrive {
        type filter hook prerouting priority raw;
        iifname world add @v4 { ip daddr }
        iifname world ip6 daddr 2001:db8::/32 icmpv6 type != { 135, 136 } add @v6 { ip6 daddr }
        iifname world ip6 daddr 2001:db8::/32 meta l4proto != icmpv6 add @v6 { ip6 daddr }
    }
}
"""


@contextlib.contextmanager
def entered(namespace):
    """Moves the calling thread into the network namespace at that path. Sockets and children stay in it."""
    with open("/proc/thread-self/ns/net") as original, open(namespace) as target:
        os.setns(target.fileno(), os.CLONE_NEWNET)
        try:
            yield
        finally:
            os.setns(original.fileno(), os.CLONE_NEWNET)


def feed(command, text):
    return subprocess.run(command.split(), input=text, text=True, check=True, stdout=subprocess.PIPE).stdout


def issue(directory, name, *, names=None, ca=None):
    """Makes name.crt and name.key: a CA, or with names a server's, signed by that CA or by itself."""
    command = f"openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name}".split()
    command += [
        "-keyout",
        f"{name}.key",
        "-out",
        f"{name}.crt",
        *(["-CA", f"{ca}.crt", "-CAkey", f"{ca}.key"] if ca else []),
    ]
    extensions = ["keyUsage=keyCertSign"]
    if names:
        extensions = ["basicConstraints=CA:FALSE", "subjectAltName=" + ",".join(f"DNS:{each}" for each in names)]
    for extension in extensions:
        command += ["-addext", extension]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory / f"{name}.crt", directory / f"{name}.key"


class Internet:
    """As a context manager: links the namespace to the node. A container also gets RESOLVER as its resolver."""

    def __init__(self, node):
        self.node = node
        if node.kind == "container":
            self._node_network = node.root.parent / "ns/net"
            assert os.readlink(self._node_network) != os.readlink("/proc/self/ns/net"), "the node shares our network"

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            with own_network():
                self._namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            stack.callback(os.close, self._namespace)
            stack.enter_context(self._veth() if self.node.kind == "container" else self._taps())

            addresses = [f"{each}/24" for each in (GOOD, BAD, CDN, PROXY, RESOLVER)]
            addresses += [LAN, METADATA, f"{BAD_V6}/64 nodad"]
            lines = ["link set lo up", "link set world up", *(f"address add {each} dev world" for each in addresses)]
            with self.inside():
                feed("ip -batch -", "\n".join(lines))
                feed("nft -f -", COUNTERS)

            addresses = [f"{NODE}/24", f"{NODE_SECOND}/24", f"{NODE_V6}/64 nodad"]
            lines = [f"address add {each} dev uplink" for each in addresses]
            lines += ["link set uplink up", *(f"route add {each} via {GOOD}" for each in (LAN, METADATA))]
            self.node.run("ip -batch -", input="\n".join(lines))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @contextlib.contextmanager
    def _veth(self):
        with self.inside():
            feed("ip -batch -", f"link add world type veth peer name uplink netns {self._node_network}")
        try:
            self.node.run(f"echo nameserver {RESOLVER} > /etc/resolv.conf")
            yield
        finally:
            self.node.run("ip link delete uplink; rm /etc/resolv.conf", check=False)

    @contextlib.contextmanager
    def _taps(self):
        """A VM's card leads nowhere, so the frames of two taps are carried through its shell."""
        relay = guest.source("tap_relay.pl")
        self.node.run("cat > /run/tap-relay.pl", input=relay)
        with self.node.spawn("perl /run/tap-relay.pl uplink") as far:
            with self.inside():
                feed("ip -batch -", "tuntap add world mode tap")
                near = subprocess.Popen(["perl", "-e", relay, "world"], stdin=far.stdout, stdout=far.stdin)
            try:
                wait_for(lambda: self.node.run("ip link show uplink", check=False).returncode == 0, "the node's tap")
                yield
            finally:
                near.kill()
                near.wait()

    def inside(self):
        return entered(f"/proc/self/fd/{self._namespace}")

    def as_node(self):
        return entered(self._node_network)

    def packets(self):
        """How many packets of any kind have arrived, by address."""
        with self.inside():
            listing = json.loads(feed("nft --json list table inet arrivals", ""))["nftables"]
        elements = [element["elem"] for entry in listing for element in entry.get("set", {}).get("elem", [])]
        return {element["val"]: element["counter"]["packets"] for element in elements}

    def forget_packets(self):
        with self.inside():
            feed("nft -f -", "flush set inet arrivals v4\nflush set inet arrivals v6\n")
