"""What is allowed works: every version of HTTP, streams, other protocols, and the usual clients."""

import hashlib
import json
import shutil
import subprocess
import tarfile

import dnslib
import pytest

from tests.harness import guest
from tests.harness.egress import OPEN, allowing, curl, logged, request, talk
from tests.harness.internet import GOOD
from tests.harness.servers import BANNER_PORT, ECHO_PORT, ONE_SHOT_PORT, UNTRUSTED_PORT, WEBSOCKET_PORT
from tests.harness.web import BLOCK

GOOD_ONLY = allowing("good.test")
WAYS = pytest.mark.parametrize("way", ["--http1.1 http", "--http1.1 https", "--http2 https"])


def issuer(sandbox, url):
    return curl(sandbox, f"-k -o /dev/null -w '%{{certs}}' {url} | grep -m1 ^Issuer")


@WAYS
def test_large_bodies_arrive_whole(under, world, way):
    sandbox = under(GOOD_ONLY)
    digest = hashlib.sha256(BLOCK * 64).hexdigest()
    script = f"""
        set -e; curl -sSf {way}://good.test/blocks/64 -o /tmp/body; sha256sum < /tmp/body
        curl -sSf {way}://good.test/digest --data-binary @/tmp/body; echo
        curl -sSf {way}://good.test/digest -T - < /tmp/body
    """
    assert sandbox.sh(script).split() == [digest, "-", digest, digest]
    assert {each.version for each in world.web.requests} == {way.split()[0].removeprefix("--http")}


@WAYS
def test_response_is_streamed(under, world, way):
    command = under(GOOD_ONLY).command(f"curl -sSN {way}://good.test/events")
    with command.attach() as stream:
        stream.through("stdout")
    world.web.go_on.set()
    assert command.collect().stdout == b"data: first\n\ndata: second\n\n"


def test_connection_is_kept_through_every_kind_of_request(under, world):
    texts = [
        request("good.test", method="HEAD"),
        request("good.test", "/digest", "Expect: 100-continue", "Content-Length: 2", method="PUT"),
        "hi",
        request("GOOD.test.:80", "/blocks/0") + request("good.test", "*", method="OPTIONS"),
        "GET /old HTTP/1.0\r\nHost: good.test\r\n\r\n",
    ]
    (answer,) = talk(under(GOOD_ONLY), {"to": [GOOD, 80], "say": texts})
    assert (answer.count("200 OK"), answer.count("100 Continue")) == (5, 1)
    assert hashlib.sha256(b"hi").hexdigest() in answer
    assert [each.method for each in world.web.requests] == ["HEAD", "PUT", "GET", "OPTIONS", "GET"]


def test_http2_carries_many_streams_and_trailers(under):
    script = guest.node("http2.js", "https://good.test", json.dumps([{":path": f"/{i}"} for i in range(150)]))
    assert (
        json.loads(under(GOOD_ONLY).sh(script))
        == [{"status": 200, "body": "hello from good.test:443", "trailer": "end"}] * 150
    )


def test_websocket(under):
    script = guest.python("websocket.py", "good.test", str(WEBSOCKET_PORT), "ping" * 500)
    assert under(GOOD_ONLY).sh(script).splitlines() == ["no credential", "ping" * 500]


def test_servers_certificate_is_verified(under, configure, world):
    sandbox = under(allowing("good.test", "misnamed.test"))
    assert "self-signed certificate" in curl(sandbox, f"-k https://good.test:{UNTRUSTED_PORT}")
    assert "hostname mismatch" in curl(sandbox, "-k https://misnamed.test")
    configure(trusted_cas=None)
    assert curl(sandbox, "https://good.test").startswith("HTTP/1.1 502")
    assert not world.web.requests
    assert logged(sandbox, host="misnamed.test", decision="failed")


def test_nodes_own_roots_are_trusted(node, under, configure, world):
    configure(trusted_cas=None)
    subject = subprocess.check_output(["openssl", "x509", "-noout", "-hash", "-in", world.ca], text=True).strip()
    target, link = "/usr/share/ca-certificates/fixture.crt", f"/etc/ssl/certs/{subject}.0"
    node.run(f"cat > {target}; ln -s {target} {link}", input=world.ca.read_text())
    try:
        assert "HTTP/2 200" in curl(under(GOOD_ONLY), "https://good.test")
    finally:
        node.run(f"rm {target} {link}")


def test_unreachable_server_is_named(under):
    assert "good.test:81 cannot be reached: Connection refused" in curl(under(GOOD_ONLY), "http://good.test:81")


def test_tls_is_opened_only_where_the_policy_says(under):
    for policy, is_opened in [
        (GOOD_ONLY, True),
        (OPEN, False),
        (allowing("good.test", GOOD), False),
        (allowing("good.test", tls_interception="off"), False),
        (allowing("good.test", exempt=["good.test"]), False),
        (allowing("good.test", exempt=["good.test:8443"]), True),
        (allowing(default="allow", tls_interception="on"), True),
        (allowing(default="allow", tls_interception="on", exempt=[GOOD]), False),
    ]:
        assert ("SPACE gateway" if is_opened else "fixture-ca") in issuer(under(policy), "https://good.test"), policy


def test_server_may_speak_first_where_nothing_is_opened(under):
    conversation = {"to": ["good.test", BANNER_PORT], "say": ["", "and second\n"]}
    for policy in [
        OPEN,
        allowing(default="allow", deny=["bad.test"], tls_interception="on"),
        allowing("good.test", f"{GOOD}:{BANNER_PORT}"),
        allowing(f"good.test:{BANNER_PORT}", exempt=[f"good.test:{BANNER_PORT}"]),
    ]:
        assert talk(under(policy), conversation) == ["hello first\nand second\n"], policy


def test_slow_client_gets_one_connection_and_all_that_came_before_a_reset(under, world):
    script = f"exec 3<>/dev/tcp/{GOOD}/{ONE_SHOT_PORT}; sleep 1; echo late >&3; sleep 2; cat <&3 2>/dev/null | wc -c"
    assert under(allowing(default="allow", deny=["bad.test"])).sh(["bash", "-c", script]) == str(2**20)
    assert world.uploads == [b"late\n"]


def test_large_datagrams_and_dns_answers(under):
    query = dnslib.DNSRecord.question("good.test", "TXT").pack().decode("latin-1")
    echoed, truncated, whole = talk(
        under(OPEN),
        {"to": [GOOD, ECHO_PORT], "udp": True, "say": ["x" * 5000]},
        {"to": ["1.1.1.1", 53], "udp": True, "say": [query]},
        {"to": ["1.1.1.1", 53], "say": [f"\0{chr(len(query))}{query}"]},
    )
    assert echoed == "x" * 5000
    assert dnslib.DNSRecord.parse(truncated.encode("latin-1")).header.tc
    assert dnslib.DNSRecord.parse(whole[2:].encode("latin-1")).a.rdata.data == [b"x" * 200] * 4


@pytest.fixture(scope="module")
def mirror(servers):
    """A wheel, an npm package and a Debian package, each with its index, and uv itself."""
    files = servers.web.directory / "files"
    for name in ("npm", "debian", "deb/DEBIAN", "deb/usr/share", "package"):
        (files / name).mkdir(parents=True)

    servers.web.publish_wheel("greeter")

    manifest = {"name": "greeter", "version": "1.0.0"}
    (files / "package/package.json").write_text(json.dumps(manifest))
    (files / "package/index.js").write_text("console.log('from npm')")
    with tarfile.open(files / "npm/greeter.tgz", "w:gz") as archive:
        archive.add(files / "package", "package")
    version = manifest | {"dist": {"tarball": "https://mirror.test/files/npm/greeter.tgz"}}
    (files / "npm/greeter").write_text(json.dumps({"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}))

    (files / "deb/DEBIAN/control").write_text(
        "Package: greeter\nVersion: 1.0\nArchitecture: all\nMaintainer: none\nDescription: greets\n"
    )
    (files / "deb/usr/share/greeting").write_text("from apt\n")
    script = "dpkg-deb --build ../deb greeter.deb && apt-ftparchive packages . > Packages"
    subprocess.run(script, shell=True, cwd=files / "debian", check=True, capture_output=True)
    shutil.copy(shutil.which("uv"), files / "uv")
    return "mirror.test/files"


def test_pip(under, mirror):
    script = f"pip install -q --no-cache-dir --target pip -i https://{mirror}/pypi greeter && python3 pip/greeter.py"
    assert under(allowing("mirror.test")).sh(script) == "from the wheel"


def test_uv(under, mirror):
    script = f"""
        curl -sSf http://{mirror}/uv -o /tmp/uv && chmod +x /tmp/uv &&
        /tmp/uv pip install -q --no-cache --target uv -i https://{mirror}/pypi greeter && python3 uv/greeter.py
    """
    assert under(allowing("mirror.test")).sh(script) == "from the wheel"


def test_npm(under, mirror):
    options = f"--silent --no-audit --no-update-notifier --registry https://{mirror}/npm"
    assert (
        under(allowing("mirror.test")).sh(f"npm install {options} greeter && node node_modules/greeter") == "from npm"
    )


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_apt(under, world, mirror, scheme):
    sources = f"deb [trusted=yes] {scheme}://{mirror}/debian ./"
    script = f"""
        set -e; echo '{sources}' | sudo tee /etc/apt/sources.list
        sudo apt-get clean; sudo apt-get update; sudo apt-get reinstall -y greeter
    """
    sandbox = under(allowing("mirror.test"))
    sandbox.sh(script)
    assert sandbox.sh("cat /usr/share/greeting") == "from apt"
    assert world.web.requests[-1].path.endswith("/greeter.deb")


def test_stores_of_nss_and_java_hold_the_ca(under, tmp_path):
    """The guest has neither, so their files are judged here."""
    sandbox = under(GOOD_ONLY)
    script = """
        cd /tmp; mkdir -p trust; cp ~/.pki/nssdb/* "${JAVA_TOOL_OPTIONS#*=}" "$NODE_EXTRA_CA_CERTS" trust
        curl -sSf -o /dev/null -w '%{certs}' https://good.test | sed -n '/BEGIN/,/END/p' |
            csplit -szf trust/chain- - /BEGIN/ '{*}'
        tar -cC trust .
    """
    subprocess.run(["tar", "-xC", tmp_path], input=sandbox.run(script).stdout, check=True)

    def run(command):
        return subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True)

    assert "Chain is good" in run("vfychain -d sql:. -u 1 -a chain-00 -a chain-01").stderr
    bags = run("openssl pkcs12 -in space-cacerts.p12 -nomacver -passin pass:").stdout.split("Bag Attributes")
    (ours,) = [bag for bag in bags if (tmp_path / "space-interception-ca.crt").read_text() in bag]
    assert "Trusted key usage (Oracle)" in ours
    assert len(bags) > 100


def test_trust_outlasts_an_update_of_the_system_store(api, world):
    sandbox = api.create(network_policy=GOOD_ONLY)
    sandbox.sh("echo > /etc/ca-certificates.conf; update-ca-certificates --fresh", user="root")
    assert "HTTP/2 200" in curl(sandbox, "https://good.test")

    sandbox.act("stop")
    sandbox.act("start")
    assert sandbox.sh("grep -c BEGIN /etc/ssl/certs/ca-certificates.crt") == "1"
    assert (
        sandbox.sh("python3 -c 'import urllib.request as r; print(r.urlopen(\"https://good.test\").status)'") == "200"
    )
