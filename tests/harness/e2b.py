"""The real E2B SDKs, pointed at a test's node and at nothing else."""

import os

import requests

from tests.harness import sdks

# The baseline runs in pytest's own process. test_current.py starts another pytest for the current release.
RELEASE = os.environ.get("TEST_E2B_RELEASE", "baseline")


def make_importable():
    sdks.make_importable(RELEASE)


def environment(node, key, directory):
    """What build/node.env holds."""
    ca = directory / "ca.crt"
    with requests.Session() as http:
        http.trust_env = False
        ca.write_bytes(http.get(f"{node.url}/ca.crt", timeout=node.patience).content)
    host = node.tls_url.replace("https://127.0.0.1", "localhost")
    urls = dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"), f"https://{host}")
    trust = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(ca))
    return urls | trust | {"E2B_API_KEY": key, "E2B_DOMAIN": host, "NO_PROXY": "*", "no_proxy": "*"}


def _run(command, **variables):
    assert "localhost" in os.environ["E2B_DOMAIN"], "use the e2b_tenant fixture"
    return sdks.output(command, **variables)


def run_python(release, *arguments):
    """The output of that release's Python, which must succeed."""
    return _run([sdks.layer() / release / "bin/python", *arguments], TEST_E2B_RELEASE=release)


def run_javascript(script, *arguments):
    """The output of a CommonJS file, which must succeed."""
    return _run(["node", script, *arguments], NODE_PATH=str(sdks.layer() / "js/node_modules"))
