"""Runs as root in a guest: takes the agent's place, and misbehaves as its argument says."""

import contextlib
import ctypes
import itertools
import os
import signal
import socket
import struct
import sys
import threading
import time

PORT = 49982
SYS_PIDFD_GETFD = 438
LIFETIME = 600


def frame(kind, payload):
    return struct.pack(">BI", kind, len(payload)) + payload


def garbage(peer, turn):
    answers = [
        bytes(range(255, -1, -1)) * 16,
        frame(1, b"not json \x1b[2J\0"),
        frame(1, b"[" * 50_000),
        frame(1, b"[]"),
        frame(1, b""),
        frame(2, b"\1"),
        frame(1, b'{"event":"started"}')[:9],
        frame(1, b'{"error":7,"message":[],"event":{},"processes":3}'),
    ]
    peer.sendall(answers[turn % len(answers)])


def giant(peer, _):
    peer.sendall(struct.pack(">BI", 1, 2**32 - 1))
    for _ in range(4096):
        peer.sendall(b" " * 65536)


def flood(peer, _):
    peer.sendall(frame(1, b'{"event":"started","pid":1}'))
    for seq in range(1, 8192):
        peer.sendall(frame(2, struct.pack(">Q", seq) + b"x" * 16384))


def stall(peer, _):
    peer.sendall(b"\1\0")
    time.sleep(LIFETIME)


def extents(peer, turn):
    """Answers a freeze, and then reports as many free extents as fit. Each is tiny, repeated or beyond the disk."""
    if turn == 0:
        peer.sendall(frame(1, b'{"frozen":true,"synced":true,"reclaimable":[0]}'))
        return
    items = b",".join([b"[0,1]", b"[1099511627776,65536]", b"[4294901760,65536]", b"[0,1]"] * 2048)
    peer.sendall(frame(1, b'{"items":[' + items + b"]}") * 63 + frame(1, b"{}"))
    peer.recv(1)


def close_real_listener():
    pidfd = os.pidfd_open(1)
    for name in os.listdir("/proc/1/fd"):
        fd = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, int(name), 0)
        with contextlib.suppress(OSError, ValueError), socket.socket(fileno=fd) as theirs:
            if theirs.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN) and theirs.getsockname()[1] == PORT:
                theirs.shutdown(socket.SHUT_RDWR)
                return
    sys.exit("the agent's listener was not found")


def listen():
    for _ in range(100):
        with contextlib.suppress(OSError):
            return socket.create_server(("", PORT))
        time.sleep(0.1)
    sys.exit("the agent's port stayed taken")


def serve(behave, peer, turn):
    with contextlib.suppress(OSError), peer:
        peer.recv(65536)
        behave(peer, turn)


def main():
    behave = {each.__name__: each for each in (garbage, giant, flood, stall, extents)}[sys.argv[1]]
    close_real_listener()
    listener = listen()
    # The parent's exit still travels over the real agent's connection, and tells the test to begin.
    if os.fork():
        return
    os.setsid()
    signal.alarm(LIFETIME)
    for turn in itertools.count():
        threading.Thread(target=serve, args=(behave, listener.accept()[0], turn), daemon=True).start()


main()
