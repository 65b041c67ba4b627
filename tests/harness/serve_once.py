"""A web server for the one connection on its standard input, which is how QEMU lets a closed network reach one."""

import http.server
import socket
import ssl
import sys


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        """As a proxy to any host, which is then this server under proxied.crt."""
        self.send_response(200 if self.headers["Proxy-Authorization"] else 407)
        self.end_headers()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(f"{self.directory}/proxied.crt", f"{self.directory}/proxied.key")
        Quiet(tls.wrap_socket(self.connection, server_side=True), self.client_address, None, directory=self.directory)


if __name__ == "__main__":
    Quiet(socket.socket(fileno=0), ("guest", 0), None, directory=sys.argv[1])
