"""Servers that keep their connections: one with threads on port 8100, and one without on 8101."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """Answers with the client's port, which tells one connection from another."""

    protocol_version = "HTTP/1.1"
    has_served = False

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/only-first" and self.has_served:
            self.close_connection = True
            return

        body = str(self.client_address[1]).encode()
        self.has_served = True
        more = b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged" if self.path == "/twice" else b""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s%s" % (len(body), body, more))

    do_GET = do_POST = answer


for kind, port in ((ThreadingHTTPServer, 8100), (HTTPServer, 8101)):
    threading.Thread(target=kind(("127.0.0.1", port), Handler).serve_forever).start()
print("listening", flush=True)
threading.Event().wait()
