"""Runs in a guest: sends the agent a well-formed call from inside, and prints how many bytes came back."""

import contextlib
import json
import socket
import struct

call = json.dumps({"version": 1, "token": "0" * 64, "call": "list"}).encode()
for address in ("127.0.0.1", "10.11.0.2"):
    answer = b""
    with contextlib.suppress(ConnectionError), socket.create_connection((address, 49982), 30) as agent:
        agent.sendall(struct.pack(">BI", 1, len(call)) + call)
        answer = agent.recv(100)
    print(len(answer))
