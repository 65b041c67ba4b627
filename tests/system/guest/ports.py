"""Servers for the tests of ports: ports.py [CERTIFICATE KEY]. Prints a line once all of them listen."""

import base64
import hashlib
import json
import socket
import sys
import threading

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def read_body(stream, headers):
    if "transfer-encoding" not in headers:
        return stream.read(int(headers.get("content-length", 0)))
    body = b""
    while size := int(stream.readline(), 16):
        body += stream.read(size + 2)[:-2]
    stream.readline()
    return body


def echo_websocket(client, stream, headers):
    """For messages under 126 bytes."""
    proof = base64.b64encode(hashlib.sha1((headers["sec-websocket-key"] + WEBSOCKET_GUID).encode()).digest())
    client.sendall(
        b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n" % proof
        + b"\x81\x05hello"
    )
    while head := stream.read(6):
        data = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(stream.read(head[1] & 127)))
        client.sendall(bytes([head[0], len(data)]) + data)
        if head[0] == 0x88:
            return


def web(client):
    stream = client.makefile("rb")
    method, target, _ = stream.readline().decode().split()
    lines = (line.decode().partition(":") for line in iter(stream.readline, b"\r\n"))
    headers = {name.lower(): value.strip() for name, _, value in lines}
    body = read_body(stream, headers)

    if "upgrade" in headers:
        echo_websocket(client, stream, headers)
    elif target == "/redirect":
        client.sendall(b"HTTP/1.1 302 Found\r\nLocation: /next?a=b\r\nContent-Length: 0\r\n\r\n")
    elif target == "/echo":
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
    elif target == "/chunked":
        client.sendall(
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        )
    elif target == "/unsized":
        client.sendall(b"HTTP/1.0 200 OK\n\n" + body)
    elif target == "/short":
        client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
    elif target == "/garbled":
        client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\nno size\r\n")
    elif target == "/undersized":
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nab")
    elif target == "/endless":
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\nfirst\n")
        client.recv(1)
    else:
        debugger = f"ws://{headers['host']}/devtools/1"
        text = json.dumps({"method": method, "target": target, "headers": headers, "debugger": debugger}).encode()
        client.sendall(
            b"HTTP/1.1 200 OK\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nClear-Site-Data: *\r\n"
            + b"Content-Length: %d\r\n\r\n%s" % (len(text), b"" if method == "HEAD" else text)
        )


def secure_web(client):
    with context.wrap_socket(client, server_side=True) as secure:
        web(secure)


def echo(client):
    client.sendall(b"hello\n")
    while data := client.recv(1 << 16):
        client.sendall(data)
    client.sendall(b"bye\n")


def garbage(client):
    client.recv(1 << 16)
    client.sendall(b"SSH-2.0-not-http\r\n")


def handle(client, serve):
    with client:
        serve(client)


def accept(listener, serve):
    while True:
        threading.Thread(target=handle, args=(listener.accept()[0], serve)).start()


servers = [("0.0.0.0", web), ("127.0.0.1", web), ("::1", web), ("127.0.0.1", echo), ("0.0.0.0", garbage)]
if sys.argv[1:]:
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[1:])
    servers.append(("0.0.0.0", secure_web))

for port, (address, serve) in enumerate(servers, 8000):
    listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    threading.Thread(target=accept, args=(listener, serve)).start()
print("listening", flush=True)
threading.Event().wait()
