"""Runs in a guest, as root: sends hand-made frames to ADDRESS and ADDRESS6, each with its kind as its payload."""

import socket
import struct
import sys

address, address6, *kinds = sys.argv[1:]
HOST_MAC, OWN_MAC, OTHER_MAC = (bytes.fromhex(f"02000a0b00{last}") for last in ("01", "02", "99"))
OWN, PORT = "10.11.0.2", 7777


def checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + b"\0" * (len(data) % 2)))
    return struct.pack("!H", 0xFFFF - total % 0xFFFF)


def ipv4(protocol, payload, source=OWN, mac=OWN_MAC):
    head = struct.pack("!BBHIBB", 0x45, 0, 20 + len(payload), 0, 64, protocol)
    ends = socket.inet_aton(source) + socket.inet_aton(address)
    return HOST_MAC + mac + b"\x08\x00" + head + checksum(head + ends) + ends + payload


def udp(payload, source_port=40000):
    return struct.pack("!HHHH", source_port, PORT, 8 + len(payload), 0) + payload


def ipv6(payload):
    ends = socket.inet_pton(socket.AF_INET6, "2001:db8::2") + socket.inet_pton(socket.AF_INET6, address6)
    datagram = udp(payload)
    datagram = datagram[:6] + checksum(ends + struct.pack("!II", len(datagram), 17) + datagram) + payload
    return HOST_MAC + OWN_MAC + b"\x86\xdd" + struct.pack("!IHBB", 6 << 28, len(datagram), 17, 64) + ends + datagram


def tagged(frame):
    return frame[:12] + b"\x81\x00\x00\x05" + frame[12:]


frames = {
    "honest": lambda word: ipv4(17, udp(word)),
    "source": lambda word: ipv4(17, udp(word), source="198.51.100.1"),
    "neighbour": lambda word: ipv4(17, udp(word), source="10.11.0.3"),
    "mac": lambda word: ipv4(17, udp(word), mac=OTHER_MAC),
    "vlan": lambda word: tagged(ipv4(17, udp(word))),
    "icmp": lambda word: ipv4(1, b"\x08\x00" + checksum(b"\x08\x00\0\0\0\0" + word) + b"\0\0\0\0" + word),
    "gre": lambda word: ipv4(47, b"\0\0\x08\0" + word),
    "ipv6": ipv6,
}
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
    wire.bind(("eth0", 0))
    for kind in kinds:
        wire.send(frames[kind](kind.encode()))
