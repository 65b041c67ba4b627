"""A file's download and a port's proxying, against nginx as a one-worker proxy for the same bytes.

In the sandbox's network namespace a veth takes the tap's place. At its other end the agent runs natively, beside a web
server that has the same file. nginx proxies that server over a like link, and one client fetches the file every way.
"""

import contextlib
import os
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from tests.bench.egress import running
from tests.harness import inside
from tests.harness.internet import entered, feed, issue
from tests.harness.lan import own_network
from tests.harness.node import REPO

FILE_MIB = 256
ORIGIN_PORT, NGINX_PORT, NGINX_TLS_PORT = 8000, 8080, 8443
AGENT_PORT = 49982
ORIGIN_ADDRESS = "10.12.0.2"

# Its name, the file, how many times it is fetched, and how many units that is.
LOADS = [("MiB/s", "large", 2, 2 * FILE_MIB), ("requests/s", "small", 200, 200)]

NGINX = """
daemon off; user root; worker_processes 1; pid {name}.pid; error_log stderr crit;
events {{}}
http {{ access_log off; server {{ {server} }} }}
"""
ORIGIN = f"listen {ORIGIN_PORT}; sendfile on; root .;"
PROXY = f"""
    listen {NGINX_PORT}; listen {NGINX_TLS_PORT} ssl; ssl_certificate web.crt; ssl_certificate_key web.key;
    location / {{
        proxy_pass http://{ORIGIN_ADDRESS}:{ORIGIN_PORT};
        proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 8 64k;
    }}
"""

# The tap's rules pass only the agent's answers, so nginx has a twin of the link.
HOST_SIDE = f"""
link set lo up
link set tap0 down name unused
address flush dev unused
link add tap0 type veth peer name eth0 address {inside.GUEST_MAC} netns {{guest}}
address add {inside.TAP_ADDRESS}/30 dev tap0
link set tap0 up
link add twin type veth peer name eth1 netns {{guest}}
address add 10.12.0.1/30 dev twin
link set twin up
"""
GUEST_SIDE = f"""
link set lo up
address add {inside.GUEST_ADDRESS}/30 dev eth0
link set eth0 up
address add {ORIGIN_ADDRESS}/30 dev eth1
link set eth1 up
"""

# The agent moves its helpers to a cgroup of the guest's. Here a file stands in for that.
AGENT = """
mount -t tmpfs none /sys/fs/cgroup && mkdir -p /sys/fs/cgroup/sandbox/0 && : >/sys/fs/cgroup/sandbox/0/cgroup.procs &&
exec "$@"
"""


def seconds_to_fetch(namespace, url, key, count, size):
    command = ["curl", "--silent", "--show-error", "--fail", "--insecure", "--noproxy", "*", "--http1.1"]
    command += ["--tls13-ciphers", "TLS_AES_128_GCM_SHA256", "--header", f"Authorization: Bearer {key}"]
    command += ["--write-out", "%{stderr}%{size_download} %{time_total}\n", *[url] * count]
    with entered(namespace):
        report = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert report.returncode == 0, report.stderr
    sizes, seconds = zip(*map(str.split, report.stderr.splitlines()), strict=True)
    assert sizes == (str(size),) * count, report.stderr
    return sum(map(float, seconds))


def is_listening(namespace, port):
    with entered(namespace), socket.socket() as probe:
        return probe.connect_ex((inside.GUEST_ADDRESS, port)) == 0


def start_nginx(stack, namespace, directory, name, server):
    (directory / f"{name}.conf").write_text(NGINX.format(name=name, server=server))
    stack.enter_context(running(entered(namespace), "nginx", "-e", "stderr", "-p", directory, "-c", f"{name}.conf"))


def replace_guest(stack, node, sandbox, directory):
    """Starts the agent and both of nginx's roles. Returns the sandbox's namespace."""
    subprocess.run(["ninja", "--quiet", "-C", REPO / "build/meson", "tests/bench/bench-agent"], check=True)
    token = inside.sql(node, f"SELECT agent_token FROM sandboxes WHERE id = '{sandbox.uuid}'")
    namespace = node.root / f"proc/{inside.vmm_pid(node, sandbox)}/ns/net"
    with own_network():
        descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    stack.callback(os.close, descriptor)
    guest = f"/proc/{os.getpid()}/fd/{descriptor}"
    with entered(namespace):
        feed("ip -batch -", HOST_SIDE.format(guest=guest))
    with entered(guest):
        feed("ip -batch -", GUEST_SIDE)

    agent = ["unshare", "--mount", "sh", "-c", AGENT, "sh", REPO / "build/meson/tests/bench/bench-agent", token]
    stack.enter_context(running(entered(guest), *agent))
    start_nginx(stack, guest, directory, "origin", ORIGIN)
    start_nginx(stack, namespace, directory, "proxy", PROXY)
    sandbox.api.wait_for(lambda: is_listening(guest, AGENT_PORT) and is_listening(guest, ORIGIN_PORT), "the servers")
    return namespace


def measure(node, admin, rounds):
    """Returns, for each load and scheme, each way's rate in each round."""
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        issue(directory, "web", names=["localhost"])
        (directory / "large").write_bytes(os.urandom(2**20) * FILE_MIB)
        (directory / "small").write_bytes(os.urandom(1024))

        sandbox = admin.create()
        stack.callback(sandbox.delete)
        exposure = admin.call("POST", f"{sandbox.path}/ports/{ORIGIN_PORT}/open")["exposure"]
        namespace = replace_guest(stack, node, sandbox, directory)
        # From outside, the container's port forwarding would be one more proxy.
        here = node.root / "proc/1/ns/net"

        schemes = {
            "HTTP": ("http://127.0.0.1:8080", f"http://127.0.0.1:{NGINX_PORT}"),
            "TLS": ("https://127.0.0.1", f"https://127.0.0.1:{NGINX_TLS_PORT}"),
        }
        rates = {}
        for unit, file, count, units in LOADS:
            for scheme, (ours, theirs) in schemes.items():
                ways = {
                    "download": (here, f"{ours}{sandbox.path}/files:download?path={directory / file}"),
                    "port": (here, f"{ours}{urlsplit(exposure['path_url']).path}{file}"),
                    "nginx": (namespace, f"{theirs}/{file}"),
                }
                samples = rates[unit, scheme] = {way: [] for way in ways}
                for turn in range(rounds):
                    for way in sorted(ways, reverse=turn % 2 == 1):
                        seconds = seconds_to_fetch(*ways[way], admin.key, count, (directory / file).stat().st_size)
                        samples[way].append(units / seconds)
        return rates
