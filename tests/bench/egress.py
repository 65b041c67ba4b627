"""The gateway against nginx as a one-worker proxy from TLS to TLS, with one client and one server for both.

The client runs natively, in the sandbox's network namespace for the gateway and in the node's for nginx. Either way it
reaches the proxy over a loopback device, and the proxy reaches the server over the same link.
"""

import contextlib
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.harness import inside
from tests.harness.egress import NODE_SETTINGS, allowing, curl, gateway_pid, request, requests_to, set_policy
from tests.harness.internet import BAD, GOOD, NODE, RESOLVER, Internet, entered, feed, issue
from tests.harness.wait import wait_for

SECONDS = 3
SETTLE = 6
NGINX_PORT = 8443
GATEWAY_PORT = 15001

WHOLE_HOST = allowing("good.test")

# Each request is compared with all 100 of these, since only the last one matches it.
PATH_RULES = allowing(
    *(requests_to("good.test", "GET", path=f"/v1/kind-{number}/*/items/**") for number in range(49)),
    requests_to("good.test", "GET", path="/v1/files/*"),
    deny=[requests_to("good.test", path_prefix=f"/v1/private-{number}") for number in range(50)],
)

# Its name, the sandbox's policy, h2load's options, the file, and how many units one request is.
LOADS = [
    ("MiB/s, HTTP/1.1, 1 connection", WHOLE_HOST, "--h1 -c1", "large", 8),
    ("MiB/s, HTTP/2, 1 connection", WHOLE_HOST, "-c1", "large", 8),
    ("requests/s, HTTP/1.1, 32 connections", WHOLE_HOST, "--h1 -c32", "small", 1),
    ("requests/s, HTTP/2, 4 x 8 streams", WHOLE_HOST, "-c4 -m8", "small", 1),
    ("requests/s, HTTP/1.1, 100 path rules", PATH_RULES, "--h1 -c32", "v1/files/small", 1),
    ("requests/s, HTTP/2, 100 path rules", PATH_RULES, "-c4 -m8", "v1/files/small", 1),
]

NGINX = """
daemon off; user root; worker_processes 1; pid {name}.pid; error_log stderr crit;
events {{ worker_connections 4096; }}
http {{
    access_log off; keepalive_requests 100000000;
    upstream origin {{ server {origin}:443; keepalive 64; keepalive_requests 100000000; }}
    server {{
        listen {listen} ssl; http2 on;
        ssl_certificate web.crt; ssl_certificate_key web.key; ssl_protocols TLSv1.3;
        ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
        location / {{ {location} }}
    }}
}}
"""
PROXY = """
    proxy_pass https://origin; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $host;
    proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 8 64k; proxy_ssl_protocols TLSv1.3;
    proxy_ssl_verify on; proxy_ssl_trusted_certificate ca.crt; proxy_ssl_name good.test; proxy_ssl_server_name on;
"""

# What the tap's rules do for the guest.
FROM_LOOPBACK = f"""
table ip bench {{
    chain divert {{
        type filter hook prerouting priority mangle;
        iif lo tcp dport 443 tproxy to {inside.TAP_ADDRESS}:{GATEWAY_PORT}
    }}
}}
"""


@contextlib.contextmanager
def running(place, *command):
    with place:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with process:
        try:
            yield
        finally:
            process.terminate()


def nginx(place, directory, name, listen, location):
    (directory / f"{name}.conf").write_text(NGINX.format(name=name, origin=GOOD, listen=listen, location=location))
    return running(place, "nginx", "-e", "stderr", "-p", directory, "-c", f"{name}.conf")


def requests_per_second(place, target, options, file):
    command = [
        "h2load",
        *options.split(),
        f"--duration={SECONDS}",
        f"--connect-to={target}",
        f"https://good.test/{file}",
    ]
    with place():
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r" 0 failed, 0 errored.*\nstatus codes: [1-9]\d* 2xx, 0 3xx, 0 4xx, 0 5xx", report), report
    return float(re.search(r"([\d.]+) req/s", report)[1])


def seconds_to_refuse(place, greeting):
    with place(), socket.socket() as client:
        client.settimeout(30)
        began = time.perf_counter()
        client.connect((BAD, 443))
        client.sendall(greeting)
        with contextlib.suppress(ConnectionResetError):
            assert client.recv(12) == b"HTTP/1.1 403"
        return time.perf_counter() - began


def private_mib(node, sandbox):
    """Written pages. A page of a file that no other process has mapped yet is left out: it is the page cache's."""
    time.sleep(SETTLE)
    if not (pid := gateway_pid(node, sandbox)):
        return 0
    return (
        inside.kib(inside.fields(inside.output(node, f"tail -n +2 /proc/{pid}/smaps_rollup"), ":")["Anonymous"]) / 1024
    )


def measure(node, admin, rounds):
    """Returns each load's rates for each way, the gateway's memory at three moments, and the times to refuse."""
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(Internet(node))
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ca, _ = issue(directory, "ca")
        issue(directory, "web", names=["good.test"], ca="ca")
        (directory / "small").write_bytes(bytes(1024))
        (directory / "v1/files").mkdir(parents=True)
        (directory / "v1/files/small").write_bytes(bytes(1024))
        (directory / "large").write_bytes(bytes(8 * 2**20))

        resolver = f"dnsmasq --no-daemon --conf-file= --no-resolv --no-hosts --listen-address={RESOLVER}"
        stack.enter_context(running(network.inside(), *resolver.split(), f"--address=/good.test/{GOOD}"))
        stack.enter_context(nginx(network.inside(), directory, "origin", f"{GOOD}:443", f"root {directory};"))
        stack.enter_context(nginx(network.as_node(), directory, "proxy", f"{NODE}:{NGINX_PORT}", PROXY))

        admin.call("PUT", NODE_SETTINGS, {"trusted_cas": ca.read_text()})
        sandbox = admin.create(network_policy=WHOLE_HOST)
        stack.callback(sandbox.delete)
        memory = {"a sandbox that has sent nothing": private_mib(node, sandbox)}
        wait_for(lambda: "HTTP/2 200" in curl(sandbox, "https://good.test/small"), "the server")
        memory["idle after one HTTPS request"] = private_mib(node, sandbox)

        namespace = node.root / f"proc/{inside.vmm_pid(node, sandbox)}/ns/net"
        sandbox.act("pause")
        with entered(namespace):
            feed("ip link set lo up", "")
            feed("nft -f -", FROM_LOOPBACK)

        ways = {
            "gateway": (lambda: entered(namespace), f"{GOOD}:443"),
            "nginx": (network.as_node, f"{NODE}:{NGINX_PORT}"),
        }
        rates = {name: {way: [] for way in ways} for name, *_ in LOADS}
        for turn in range(rounds):
            for name, policy, options, file, units in LOADS:
                set_policy(sandbox, policy)
                for way in sorted(ways, reverse=turn % 2 == 1):
                    rates[name][way].append(units * requests_per_second(*ways[way], options, file))
        memory["idle after all these loads"] = private_mib(node, sandbox)
        greetings = {"a request": request(BAD).encode(), "a client that sends nothing": b""}
        return rates, memory, {name: seconds_to_refuse(ways["gateway"][0], text) for name, text in greetings.items()}
