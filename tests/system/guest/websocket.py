"""Runs in a guest: opens a WebSocket to HOST:PORT, offers compression, sends a text, and prints two messages."""

import socket
import ssl
import sys

host, port, text = sys.argv[1:]
peer = ssl.create_default_context().wrap_socket(socket.create_connection((host, int(port)), 60), server_hostname=host)
peer.sendall(
    f"GET /chat HTTP/1.1\r\nHost: {host}:{port}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n"
    f"{'Sec-WebSocket-Extensions: permessage-deflate\r\n' if host == 'api.test' else ''}\r\n".encode()
)
stream = peer.makefile("rb")
assert b" 101 " in stream.readline()
while stream.readline() != b"\r\n":
    pass


def message():
    whole, is_final = b"", False
    while not is_final:
        first, size = stream.read(2)
        whole += stream.read(int.from_bytes(stream.read(2)) if size == 126 else size)
        is_final = first & 0x80
    return whole.decode()


print(message())
peer.sendall(b"\x81\xfe" + len(text).to_bytes(2) + bytes(4) + text.encode())
print(message())
