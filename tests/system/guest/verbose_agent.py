"""Runs as root in a guest: takes the agent's place, and answers every call with as much as the protocol allows."""

import contextlib
import ctypes
import json
import os
import signal
import socket
import struct
import threading
import time

PORT = 49982
SYS_PIDFD_GETFD = 438
LIFETIME = 300
FRAMES = 16


def frame(message):
    payload = json.dumps(message, separators=(",", ":")).encode()
    return struct.pack(">BI", 1, len(payload)) + payload


def serve(peer):
    with contextlib.suppress(OSError), peer:
        if json.loads(peer.recv(65536)[5:]).get("path") != "/unfinished":
            peer.sendall(EMPTY_ITEMS * FRAMES + frame({}))
        else:
            # All but the end of the largest frame, which the host must keep while it waits for the rest.
            peer.sendall(frame({"items": []}) + struct.pack(">BI", 1, 2**21) + b" " * (2**21 - 1))
            time.sleep(LIFETIME)


def take_the_port():
    pidfd = os.pidfd_open(1)
    for name in os.listdir("/proc/1/fd"):
        fd = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, int(name), 0)
        with contextlib.suppress(OSError, ValueError), socket.socket(fileno=fd) as theirs:
            if theirs.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN) and theirs.getsockname()[1] == PORT:
                theirs.shutdown(socket.SHUT_RDWR)
    for _ in range(100):
        with contextlib.suppress(OSError):
            return socket.create_server(("", PORT), backlog=256)
        time.sleep(0.1)
    raise SystemExit("the agent's port stayed taken")


EMPTY_ITEMS = frame({"items": [{}] * 16000})
listener = take_the_port()
# The parent's exit still travels over the real agent's connection, and tells the test to begin.
if os.fork() == 0:
    os.setsid()
    signal.alarm(LIFETIME)
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()
