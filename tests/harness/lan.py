"""A network with no way out, in a namespace of its own: a tap for one machine, dnsmasq and a web server."""

import contextlib
import os
import select
import socket
import subprocess
import time

SERVER = "192.0.2.1"
MACHINE = "192.0.2.150"


@contextlib.contextmanager
def own_network():
    """Moves the calling thread, and so all that it starts, into an empty network namespace."""
    with open("/proc/thread-self/ns/net") as original:
        os.unshare(os.CLONE_NEWNET)
        try:
            yield
        finally:
            os.setns(original.fileno(), os.CLONE_NEWNET)


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def lan(machine, directory, dnsmasq_example):
    """Serves the directory as the example says, and yields QEMU's arguments for the machine's card."""
    example = dnsmasq_example.read_text().replace("/srv/space", str(directory))
    (directory / "dnsmasq.test").write_text(f"{example}\ndhcp-host={machine.mac},{MACHINE}\n")
    setup = f"link set lo up\ntuntap add eth1 mode tap\naddress add {SERVER}/24 dev eth1\nlink set eth1 up\n"
    dnsmasq = ["dnsmasq", "--no-daemon", "--user=root", "--leasefile-ro", f"--conf-file={directory}/dnsmasq.test"]

    machine.address, machine.is_forwarded = MACHINE, False
    with own_network():
        subprocess.run(["ip", "-batch", "-"], input=setup, text=True, check=True)
        with running(*dnsmasq), running("python3", "-m", "http.server", "-b", SERVER, "-d", directory, "8000"):
            card = f"virtio-net-pci,netdev=net,mac={machine.mac},romfile="
            yield ["-netdev", "tap,id=net,ifname=eth1,script=no,downscript=no", "-device", card]


def open_ports(address, ports):
    """Those that accept a connection, or refuse one aloud. A firewall that drops does neither."""
    answered = set()
    for first in range(0, len(ports), 500):
        with contextlib.ExitStack() as stack:
            probes = {port: stack.enter_context(socket.socket()) for port in ports[first : first + 500]}
            for port, probe in probes.items():
                probe.setblocking(False)
                probe.connect_ex((address, port))
            time.sleep(1.5)
            poll = select.poll()
            for probe in probes.values():
                poll.register(probe, select.POLLOUT)
            done = {fd for fd, _ in poll.poll(0)}
            answered |= {port for port, probe in probes.items() if probe.fileno() in done}
    return answered
