"""The floor: the node's own QEMU restores the node's base snapshot, with no API, database or jail.

The clock runs from QEMU's exec to the first output. The namespace, tap and disk are ready before it starts.
"""

import fcntl
import json
import os
import re
import secrets
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import PurePath

from tests.harness import inside

DISK = f"{inside.POOL}/bench-disk.img"
AGENT = (inside.GUEST_ADDRESS, 49982)
FRAME_JSON, FRAME_STDOUT = 1, 2
TIMEOUT = 60

TUNSETIFF, IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x400454CA, 0x2, 0x1000, 0x4000
TAP_SETUP = f"""
link set tap0 address {inside.TAP_MAC} addrgenmode none
address add {inside.TAP_ADDRESS}/30 dev tap0
link set tap0 up
neighbour replace {inside.GUEST_ADDRESS} lladdr {inside.GUEST_MAC} dev tap0 nud permanent
"""


class Qmp:
    def __init__(self, connection):
        self.connection = connection
        self.messages = map(json.loads, connection.makefile("rb"))
        self.migration = None

    def read(self):
        message = next(self.messages)
        if message.get("event") == "MIGRATION":
            self.migration = message["data"]["status"]
        assert "error" not in message and self.migration != "failed", message
        return message

    def execute(self, command, **arguments):
        self.connection.sendall(json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n")
        while "return" not in self.read():
            pass

    def restore(self, vmstate):
        self.read()
        self.execute("qmp_capabilities")
        capabilities = [{"capability": name, "state": True} for name in ("x-ignore-shared", "events")]
        self.execute("migrate-set-capabilities", capabilities=capabilities)
        self.execute("migrate-incoming", uri=f"file:{vmstate}")
        while self.migration != "completed":
            self.read()
        self.execute("cont")


def call_agent(until_frame, **request):
    """Makes one call, and returns at the first frame of the given type."""
    payload = json.dumps({"version": 1, **request}).encode()
    with socket.create_connection(AGENT, TIMEOUT) as agent, agent.makefile("rb") as reader:
        agent.sendall(struct.pack(">BI", FRAME_JSON, len(payload)) + payload)
        while True:
            kind, size = struct.unpack(">BI", reader.read(5))
            content = reader.read(size)
            assert kind != FRAME_JSON or "error" not in json.loads(content), content
            if kind == until_frame:
                return


class BareRestore:
    def __init__(self, node, model):
        """Learns the command line and the files from a sandbox that the node has just restored."""
        self.root = node.root
        pid = inside.vmm_pid(node, model)

        paths = {"/disk.img": DISK}
        for jailed in inside.output(node, f"find /proc/{pid}/root/ -maxdepth 1 -type f -printf '/%f '").split():
            search = f"find {inside.POOL}/snapshots {inside.POOL}/kits -samefile /proc/{pid}/root{jailed}"
            if found := inside.output(node, search).split():
                paths.setdefault(jailed, found[0])
        snapshot = PurePath(paths["/memory"]).parent
        self.base_disk, self.vmstate = snapshot / "disk.img", snapshot / "vmstate"
        self.token = inside.sql(node, f"SELECT agent_token FROM snapshots WHERE id = '{snapshot.name}'")

        arguments = node.run(f"cat /proc/{pid}/cmdline").stdout.split("\0")[1:-1]
        self.argv = [
            "qemu-system-x86_64",
            *(re.sub(r"(?<![^=:])/[^,]+", lambda path: paths.get(path[0], path[0]), each) for each in arguments),
        ]

        # The saved network device expects the kind of tap that it had.
        tap = inside.output(node, f"nsenter -t {pid} -n ip -details link show tap0")
        self.tap_flags = IFF_TAP | IFF_NO_PI | (IFF_VNET_HDR if "vnet_hdr on" in tap else 0)

    def in_node(self, *argv):
        """The node's binaries and files, but none of its namespaces."""
        return ["chroot", self.root, *argv]

    def measure(self, command):
        # A network namespace belongs to a thread, and ends with it.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self.measure_in_new_namespace, command).result()

    def open_tap(self, stack):
        tap = os.open("/dev/net/tun", os.O_RDWR)
        stack.callback(os.close, tap)
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"tap0", self.tap_flags))
        subprocess.run(self.in_node("ip", "-batch", "-"), input=TAP_SETUP, text=True, check=True)
        return tap

    def prepare_qemu(self, stack, tap, listener):
        """A shell that becomes QEMU when it reads a line, so that Python's fork is not timed."""
        # Numbers above 4, which moving them to 3 and 4 cannot clobber.
        fds = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 10) for each in (tap, listener)]
        script = f'echo; read -r && exec "$@" 3<&{fds[0]}- 4<&{fds[1]}- </dev/null >/dev/null'
        argv = self.in_node("bash", "-c", script, "bash", *self.argv)
        qemu = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=fds, bufsize=0)
        stack.enter_context(qemu)
        stack.callback(qemu.kill)
        for fd in fds:
            os.close(fd)
        qemu.stdout.readline()
        return qemu

    def measure_in_new_namespace(self, command):
        os.unshare(os.CLONE_NEWNET)
        with ExitStack() as stack:
            subprocess.run(self.in_node("cp", "--reflink=always", self.base_disk, DISK), check=True)
            stack.callback(os.unlink, f"{self.root}{DISK}")

            monitor = stack.enter_context(socket.socket(socket.AF_UNIX))
            monitor.settimeout(TIMEOUT)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind("\0qmp")
                listener.listen()
                monitor.connect("\0qmp")
                qemu = self.prepare_qemu(stack, self.open_tap(stack), listener)
            token = secrets.token_hex(32)

            start = time.perf_counter()
            qemu.stdin.write(b"\n")
            Qmp(monitor).restore(self.vmstate)
            call_agent(
                FRAME_JSON,
                call="activate",
                token=self.token,
                new_token=token,
                time_usec=time.time_ns() // 1000,
                entropy=secrets.token_hex(32),
                hostname="bare",
                env={},
                user="user",
                max_processes=1024,
                disk_mib=4096,
            )
            call_agent(FRAME_STDOUT, call="attach", token=token, process_id="x", start={"command": command})
            return time.perf_counter() - start
