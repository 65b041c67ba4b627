"""A web server for the one connection on its standard input, which is how QEMU lets a closed network reach one."""

import http.server
import socket
import sys


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


if __name__ == "__main__":
    Quiet(socket.socket(fileno=0), ("guest", 0), None, directory=sys.argv[1])
