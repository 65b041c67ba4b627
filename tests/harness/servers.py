"""The servers of the test's internet. Each notes what it was sent."""

import contextlib
import fcntl
import select
import socket
import struct
import termios
import threading
import time

import dnslib
from websockets.sync.server import serve as serve_websockets

from tests.harness import internet
from tests.harness.internet import BAD, CDN, GOOD, LAN, METADATA, PROXY, RESOLVER
from tests.harness.web import Web, server_tls

ONE_SHOT_PORT = 2020
SOCKS_PORT, SOCKS_TLS_PORT, SOCKS_USER, SOCKS_PASSWORD = 1080, 1443, "someone", "pass wörd-of-the-proxy"
ONLY_BEHIND_SOCKS = "hidden.test"
BANNER_PORT, ECHO_PORT, PROXY_PORT, WEBSOCKET_PORT, UNTRUSTED_PORT = 2222, 7777, 3128, 8443, 9443
ZONE = {
    **dict.fromkeys(["good.test", "api.test", "other.test", "mirror.test", "misnamed.test"], GOOD),
    **{"bad.test": BAD, "cdn.good.test": CDN, "cdn.bad.test": CDN, "proxy.test": PROXY, "lan.good.test": LAN},
}
CERTIFIED = ["good.test", "*.good.test", "bad.test", "*.bad.test", "api.test", "other.test", "mirror.test", "pypi.org"]
CERTIFIED += ["registry.npmjs.org"]


def in_background(function, *arguments):
    def run():
        # Peers go away, and some send nonsense on purpose.
        with contextlib.suppress(OSError, ValueError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


def relay(one, other):
    """Carries bytes both ways until either side ends."""
    while ready := select.select([one, other], [], [], 60)[0]:
        if not (data := ready[0].recv(65536)):
            break
        (other if ready[0] is one else one).sendall(data)


class Servers:
    def __init__(self, network, directory):
        self.network = network
        self.ca, _ = internet.issue(directory, "fixture-ca")
        self._certificate = internet.issue(directory, "web", names=CERTIFIED, ca="fixture-ca")
        self._untrusted = internet.issue(directory, "untrusted", names=CERTIFIED)
        self.proxy_ca, _ = internet.issue(directory, "proxy-ca")
        self._of_proxy = internet.issue(directory, "proxy", names=["proxy.test"], ca="proxy-ca")
        self.web = Web(directory)
        self._sockets = []
        self.reset()

    def reset(self):
        self.zone, self.queries, self.datagrams, self.tunnels, self.uploads = dict(ZONE), [], [], [], []
        self.socks_targets = []
        self.web.reset()
        self.network.forget_packets()

    def __enter__(self):
        tls, untrusted = server_tls(*self._certificate), server_tls(*self._untrusted)
        with self.network.inside():
            for address in (GOOD, BAD, CDN, LAN, METADATA):
                self._listen(address, 80, self.web.serve)
                self._listen(address, 443, lambda peer: self.web.serve(tls.wrap_socket(peer, server_side=True)))
                self._listen(address, BANNER_PORT, self._greet)
                for port in (ECHO_PORT, 443):
                    self._bind(address, port, self._echo)
            self._listen(
                GOOD, UNTRUSTED_PORT, lambda peer: self.web.serve(untrusted.wrap_socket(peer, server_side=True))
            )
            self._listen(GOOD, ONE_SHOT_PORT, self._take_and_reset)
            self._listen(PROXY, PROXY_PORT, self._tunnel)
            for address in (PROXY, LAN):
                self._listen(address, SOCKS_PORT, self._socks)
            self._listen(PROXY, SOCKS_TLS_PORT, self._socks_in_tls)
            self._bind(RESOLVER, 53, self._resolve)
            self._bind(BAD, 53, self._resolve)
            self._websockets = serve_websockets(
                self._talk, GOOD, WEBSOCKET_PORT, ssl=server_tls(*self._certificate, ["http/1.1"])
            )
        in_background(self._websockets.serve_forever)
        return self

    def __exit__(self, *_):
        self._websockets.shutdown()
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _listen(self, address, port, serve):
        def serve_and_close(peer):
            with peer:
                serve(peer)

        def accept(listener):
            while True:
                in_background(serve_and_close, listener.accept()[0])

        self._sockets.append(socket.create_server((address, port)))
        in_background(accept, self._sockets[-1])

    def _bind(self, address, port, answer):
        def receive(bound):
            while (received := bound.recvfrom(65535))[1]:
                bound.sendto(answer(received[0]), received[1])

        self._sockets.append(socket.socket(type=socket.SOCK_DGRAM))
        self._sockets[-1].bind((address, port))
        in_background(receive, self._sockets[-1])

    def _echo(self, data):
        self.datagrams.append(data)
        return data

    def _resolve(self, data):
        """A name is found under its nearest parent in the zone. A list of addresses is given one after another."""
        query = dnslib.DNSRecord.parse(data)
        self.queries.append(query)
        reply, labels = query.reply(), str(query.q.qname).lower().rstrip(".").split(".")
        found = next(filter(None, (self.zone.get(".".join(labels[i:])) for i in range(len(labels)))), None)
        if isinstance(found, list):
            found = found.pop(0) if len(found) > 1 else found[0]

        if not found:
            reply.header.rcode = dnslib.RCODE.NXDOMAIN
        elif query.q.qtype == dnslib.QTYPE.TXT:
            reply.add_answer(dnslib.RR(query.q.qname, dnslib.QTYPE.TXT, rdata=dnslib.TXT(["x" * 200] * 4)))
        else:
            reply.add_answer(dnslib.RR(query.q.qname, rdata=dnslib.A(found), ttl=0))
        return reply.pack()

    @property
    def names_asked(self):
        return [str(query.q.qname).rstrip(".") for query in self.queries]

    @staticmethod
    def _greet(peer):
        peer.sendall(b"hello first\n")
        while data := peer.recv(65536):
            peer.sendall(data)

    def _take_and_reset(self, peer):
        """Notes a connection's first bytes, sends a mebibyte, and resets it once that has arrived."""
        self.uploads.append(peer.recv(65536))
        peer.sendall(bytes(2**20))
        while struct.unpack("i", fcntl.ioctl(peer, termios.TIOCOUTQ, bytes(4)))[0]:
            time.sleep(0.01)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def _tunnel(self, peer):
        head = peer.recv(65536).decode()
        self.tunnels.append(head)
        host, _, port = head.split()[1].partition(":")
        if "Proxy-Authorization: Basic dXNlcjpwQHNz\r\n" not in head:
            peer.sendall(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
            return

        with self.network.inside(), socket.create_connection((ZONE.get(host, host), int(port))) as server:
            peer.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            relay(peer, server)

    def _socks(self, peer):
        """A SOCKS5 proxy that wants a login. It notes each target: an address or a name, and a port."""

        def take(count):
            data = b""
            while len(data) < count:
                if not (piece := peer.recv(count - len(data))):
                    raise ConnectionResetError
                data += piece
            return data

        def take_counted():
            return take(take(1)[0])

        if take(1) != b"\5" or 2 not in take_counted():
            peer.sendall(b"\5\xff")
            return
        peer.sendall(b"\5\2")
        if (take(1), take_counted().decode(), take_counted().decode()) != (b"\1", SOCKS_USER, SOCKS_PASSWORD):
            peer.sendall(b"\1\1")
            return
        peer.sendall(b"\1\0")

        host = take_counted().decode() if take(4) == b"\5\1\0\3" else socket.inet_ntoa(take(4))
        port = int.from_bytes(take(2))
        self.socks_targets.append((host, port))
        address = (ZONE | {ONLY_BEHIND_SOCKS: GOOD}).get(host, host)
        with self.network.inside(), socket.create_connection((address, port), source_address=(PROXY, 0)) as server:
            # A server's first words share a segment with the reply, as they may with any proxy.
            peer.sendall(b"\5\0\0\3\5bound\0\0" + (server.recv(65536) if port == BANNER_PORT else b""))
            relay(peer, server)

    def _socks_in_tls(self, peer):
        with server_tls(*self._of_proxy).wrap_socket(peer, server_side=True) as secured:
            self._socks(secured)

    @staticmethod
    def _talk(connection):
        """Sends the request's credential in two fragments, and then echoes."""
        credential = connection.request.headers.get("Authorization", "no credential")
        connection.send([credential[:12], credential[12:]])
        for message in connection:
            connection.send(message)
