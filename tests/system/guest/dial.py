"""Runs in a guest: sends a word to each ADDRESS:PORT by TCP and UDP, and prints who answered, the gateway aside."""

import contextlib
import socket
import sys
import threading

word, *targets = sys.argv[1:]
answered = set()


def dial(target, kind):
    address, port = target.split(":")
    with contextlib.suppress(OSError), socket.socket(type=kind) as peer:
        peer.settimeout(4)
        peer.connect((address, int(port)))
        # Shaped so that a web server answers too.
        peer.send(f"GET /{word} HTTP/1.0\r\n\r\n".encode())
        if (answer := peer.recv(4096)) and b"x-space-egress-rule" not in answer:
            answered.add(target)


kinds = (socket.SOCK_STREAM, socket.SOCK_DGRAM)
threads = [threading.Thread(target=dial, args=(target, kind)) for target in targets for kind in kinds]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(*sorted(answered))
