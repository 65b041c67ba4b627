"""Runs in a guest: holds conversations byte for byte, and prints a JSON list of what came back in each.

A conversation has "to" (an address and a port) and "say" (texts, each followed by a wait for an answer). It may have
"sni" (TLS with that name, or with none if it is empty) or "udp". A reset reads as "<reset>".
"""

import json
import socket
import ssl
import sys

tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
tls.check_hostname = False
tls.verify_mode = ssl.CERT_NONE


def hold(to, say, sni=None, udp=False):
    heard = ""
    peer = socket.socket(type=socket.SOCK_DGRAM if udp else socket.SOCK_STREAM)
    try:
        peer.settimeout(30)
        peer.connect(tuple(to))
        if sni is not None:
            peer = tls.wrap_socket(peer, server_hostname=sni or None)
        for text in say:
            peer.settimeout(2 if udp else 30)
            if text:
                peer.sendall(text.encode("latin-1"))
            try:
                while data := peer.recv(65536):
                    heard += data.decode("latin-1")
                    peer.settimeout(0.3)
            except TimeoutError:
                pass
    except OSError:
        heard += "<reset>"
    peer.close()
    return heard


print(json.dumps([hold(**each) for each in json.loads(sys.argv[1])]))
