"""A web server on port 8000 that answers as its target says. It prints a line once it listens."""

import contextlib
import socket
import threading

FILLER = b"x" * 2**20
ANSWERS = {
    "/status": b"HTTP/1.1 200 " + FILLER + b"\r\nContent-Length: 0\r\n\r\n",
    "/blank-lines": b"\r\n" * 2**19 + b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
    "/extension": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;" + FILLER + b"\r\na\r\n0\r\n\r\n",
    "/cookies": b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n"
    b"Set-Cookie: a=1; Domain=sandboxes.test; Path=/; Secure\r\n"
    b"Set-Cookie: domain=2;\tdOmAiN = .sandboxes.test\r\n\r\n",
}


def serve(client):
    with contextlib.suppress(OSError), client, client.makefile("rb") as stream:
        head = b"".join(iter(stream.readline, b"\r\n"))
        echo = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(head), head)
        client.sendall(ANSWERS.get(head.split()[1].decode(), echo))


listener = socket.create_server(("", 8000))
print("listening", flush=True)
while True:
    threading.Thread(target=serve, args=(listener.accept()[0],)).start()
