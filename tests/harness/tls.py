"""A local node as its TLS port shows it, and certificates to upload."""

import subprocess

import requests


class OverTls:
    """Stands in for the node, so that a Client goes through space-ingress."""

    def __init__(self, node, ca_file):
        self._node, self.ca_file = node, ca_file
        with requests.Session() as http:
            http.trust_env = False
            ca_file.write_bytes(http.get(f"{node.url}/ca.crt", timeout=node.patience).content)

    @property
    def url(self):
        return self._node.tls_url

    def __getattr__(self, name):
        return getattr(self._node, name)


def self_signed(directory, name, *options):
    """Returns the paths of a certificate for 127.0.0.1 and of its key."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    command = f"openssl req -x509 -noenc -subj /CN={name} -addext subjectAltName=IP:127.0.0.1,DNS:{name}".split()
    command += ["-keyout", key, "-out", certificate, *(options or ("-newkey", "rsa:2048"))]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
