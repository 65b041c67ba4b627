"""A SIMULATED driver, for the benchmark of many sandboxes and nothing else. No VM runs and no file is written.

It takes over the socket of space-hostd, and plays the VMMs and the agents behind the descriptors that it passes.
Everything succeeds at once. The worker, the API and the database are the ones that ship, and know nothing of it.
"""

import collections
import contextlib
import json
import os
import resource
import socket
import struct
import subprocess
import threading
import time

from tests.bench.transfer import AGENT_PORT
from tests.harness import inside

FRAME_HEADER = struct.Struct(">BI")
JSON_FRAME = 1
POOL_MIB = 1 << 30
WATCH_SECONDS = 5
BACKLOG = 4096


def in_background(function, *arguments):
    def run():
        # The daemons hang up without a word, as they do on the real ones.
        with contextlib.suppress(OSError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


def accept_all(listener, serve):
    while True:
        in_background(serve, listener.accept()[0])


def play_qemu(connection):
    with connection:
        # The worker sends a request only when the last one is answered, and each fits one read.
        while request := connection.recv(65536):
            reply = {"id": json.loads(request)["id"], "return": {"status": "completed"}}
            connection.sendall(json.dumps(reply).encode() + b"\n")


class SimulatedDriver:
    def __init__(self, node):
        self.node = node
        self.machines = collections.defaultdict(set)  # For each of space-hostd's verbs, whom it was asked about.
        self._vmms = {}  # An eventfd stands for a pidfd: it becomes readable when the VMM ends.
        self._installed = ""
        self._lock = threading.Lock()
        self._listeners = []

    def __enter__(self):
        self.node.run(f"""
            systemctl stop space-worker.socket space-worker.service
            systemctl mask --runtime --now space-hostd.socket space-hostd.service
            echo 1 >{inside.VM_CGROUPS}/cgroup.kill
            rm -f /run/space/hostd.varlink""")
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        starter = threading.Thread(target=self._listen)
        starter.start()
        starter.join()
        assert self._listeners, "the simulated driver did not start"
        return self

    def __exit__(self, *_):
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        for machine in list(self._vmms):
            self._end(machine)

    def _listen(self):
        # This thread and those that it starts get a network of their own, in which the guests' address is on loopback.
        os.unshare(os.CLONE_NEWNET)
        commands = f"link set lo up\naddress add {inside.GUEST_ADDRESS}/32 dev lo\n"
        subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
        agents = socket.create_server((inside.GUEST_ADDRESS, AGENT_PORT), backlog=BACKLOG)

        path = self.node.root / "run/space/hostd.varlink"
        host = socket.create_server(str(path), family=socket.AF_UNIX, backlog=BACKLOG)
        path.chmod(0o666)

        in_background(accept_all, agents, self._play_agent)
        in_background(accept_all, host, self._play_hostd)
        self._listeners = [agents, host]

    def _end(self, machine):
        with self._lock:
            if (vmm := self._vmms.pop(machine, None)) is not None:
                os.eventfd_write(vmm, 1)
                os.close(vmm)

    def _pidfd(self, machine):
        with self._lock:
            if machine not in self._vmms:
                raise ProcessLookupError
            return os.dup(self._vmms[machine])

    def _answer(self, verb, parameters):
        """The reply's parameters, and descriptors that are the caller's to close."""
        machine = parameters.get("machine")
        self.machines[verb].add(machine)
        match verb:
            case "Describe":
                return {"pool_mib": POOL_MIB, "disks": 1}, []
            case "WatchPool":
                time.sleep(WATCH_SECONDS if "revision" in parameters else 0)
                return {"revision": 1, "size_mib": POOL_MIB, "free_mib": POOL_MIB, "held": []}, []
            case "Launch":
                self._end(machine)
                self._vmms[machine] = os.eventfd(0)
                return {}, [self._pidfd(machine), os.memfd_create("console")]
            case "Connect" if parameters.get("control"):
                pidfd = self._pidfd(machine)
                ours, theirs = socket.socketpair()
                theirs.setblocking(False)
                in_background(play_qemu, ours)
                return {}, [pidfd, theirs.detach()]
            case "Connect":
                return {}, [self._pidfd(machine)]
            case "OpenSocket":
                return {}, [socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK).detach()]
            case "ClaimRoom":
                return {}, [os.eventfd(0)]
            case "Kill" | "RemoveMachine":
                self._end(machine)
        return {}, []

    def _play_hostd(self, connection):
        with connection:
            text = b""
            while not text.endswith(b"\0"):
                if not (more := connection.recv(65536)):
                    return
                text += more
            call = json.loads(text[:-1])
            try:
                parameters, fds = self._answer(call["method"].rpartition(".")[2], call.get("parameters", {}))
                reply = {"parameters": parameters}
            except ProcessLookupError:
                reply, fds = {"error": "io.space.Failed", "parameters": {"errno": 3, "message": "it has no VMM"}}, []
            try:
                socket.send_fds(connection, [json.dumps(reply).encode() + b"\0"], fds)
            finally:
                for fd in fds:
                    os.close(fd)

    def _play_agent(self, connection):
        with connection, connection.makefile("rb") as stream:
            if len(header := stream.read(FRAME_HEADER.size)) < FRAME_HEADER.size:
                return
            request = json.loads(stream.read(FRAME_HEADER.unpack(header)[1]))
            if request["call"] == "install":
                self._installed = request["id"]
            reply = {
                "activate": {"installed": self._installed},
                "attach": {"event": "exited", "exit_code": 0},
                "clock": {"time_usec": time.time_ns() // 1000},
                "freeze": {"frozen": True, "synced": request.get("sync_timeout_usec", 0) > 0},
            }.get(request["call"], {})
            text = json.dumps(reply).encode()
            connection.sendall(FRAME_HEADER.pack(JSON_FRAME, len(text)) + text)
