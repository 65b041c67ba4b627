"""Credentials that a guest can use and never sees."""

import base64
import json
import secrets
import subprocess
import time
import uuid

import pytest

from tests.harness import guest, inside
from tests.harness.client import refused, unique
from tests.harness.egress import (
    CLOSED,
    CREDENTIALS,
    allowing,
    credential_rule,
    curl,
    logged,
    new_credential,
    set_policy,
)
from tests.harness.servers import WEBSOCKET_PORT

VERSIONS = pytest.mark.parametrize("version", ["--http1.1", "--http2"])


def using(*rules):
    return allowing("api.test", "other.test", network_credential_rules=rules)


def credentials_seen(world):
    return [each.headers.get("authorization") for each in world.web.requests]


@pytest.fixture
def secret():
    return f"sk-{secrets.token_hex(16)}"


@pytest.fixture
def credential(shared, secret):
    return new_credential(shared.api, secret)


@VERSIONS
def test_only_its_host_gets_it_and_only_over_tls(under, world, credential, secret, version):
    sandbox = under(using(credential_rule(credential)))
    curl(sandbox, f"{version} -H 'Authorization: mine' https://api.test https://other.test http://api.test")
    assert credentials_seen(world) == [f"Bearer {secret}", "mine", "mine"]
    assert secret not in sandbox.sh("env; cat /proc/*/environ 2>/dev/null; true", user="root")

    use = logged(sandbox, kind="credential", credential_reference_id=credential)[0]
    assert (use["host"], use["method"], use["path"], use["rule"]) == ("api.test", "GET", "/", "to api.test")


def test_path_prefix_and_methods(under, world, credential):
    sandbox = under(using(credential_rule(credential, prefix="/v1/repos", methods=["GET", "DELETE"])))
    paths = {"/v1/repos": True, "/v1/repos/a?x=../%2f": True, "/v1/repos-2": False, "/": False}
    paths |= dict.fromkeys(
        ["/v1/repos/../admin", "/v1/repos/%2e%2e/admin", "/v1/repos/..;/admin", "/v1/repos//a"], False
    )
    curl(sandbox, "--path-as-is " + " ".join(f"'https://api.test{path}'" for path in paths))
    for method in ("DELETE", "POST"):
        curl(sandbox, f"-X {method} -H 'X-HTTP-Method-Override: PUT' https://api.test/v1/repos")

    assert [bool(each) for each in credentials_seen(world)] == [*paths.values(), True, False]
    assert "x-http-method-override" not in world.web.requests[-2].headers


def test_first_rule_wins_for_each_header(under, world, shared, credential, secret):
    other = new_credential(shared.api, "the-other-secret")
    rules = [
        credential_rule(other, prefix="/a"),
        credential_rule(credential),
        credential_rule(credential, prefix="/a/b", header="X-Key", value_template=None),
    ]
    curl(under(using(*rules)), "https://api.test/a/b")
    assert credentials_seen(world) == ["Bearer the-other-secret"]
    assert world.web.requests[0].headers["x-key"] == secret


@VERSIONS
def test_reflected_secret_is_masked(under, world, credential, secret, version):
    sandbox = under(using(credential_rule(credential)))
    masked = f"Bearer {'*' * len(secret)}"
    for options in ("https://api.test/echo", "https://api.test/echo/drip", "--compressed https://api.test/echo"):
        answer = curl(sandbox, f"{version} {options}")
        assert f"x-seen: {masked}" in answer
        assert f"<{masked}>" in answer
        assert secret not in answer

    answer = curl(sandbox, f"{version} --compressed https://api.test/echo/always-gzip")
    assert " 502" in answer
    assert secret not in answer
    assert credentials_seen(world) == [f"Bearer {secret}"] * 4


def test_secret_is_masked_in_basic_trailers_and_websockets(under, world, credential, secret):
    rules = (
        credential_rule(credential, basic_username="me"),
        credential_rule(credential, port=WEBSOCKET_PORT) | {"rule_id": "socket"},
    )
    sandbox = under(using(*rules))
    encoded = base64.b64encode(f"me:{secret}".encode()).decode()

    (answer,) = json.loads(sandbox.sh(guest.node("http2.js", "https://api.test", '[{":path": "/echo"}]')))
    assert credentials_seen(world) == [f"Basic {encoded}"]
    assert answer == {"status": 200, "body": f"<Basic {'*' * len(encoded)}>", "trailer": f"Basic {'*' * len(encoded)}"}

    messages = sandbox.sh(guest.python("websocket.py", "api.test", str(WEBSOCKET_PORT), "ping" * 500)).splitlines()
    assert messages == [f"Bearer {'*' * len(secret)}", "ping" * 500]


@VERSIONS
def test_events_are_not_held_back_by_the_mask(under, world, credential, version):
    command = under(using(credential_rule(credential))).command(
        f"curl -sSN {version} https://api.test/events | sed -u 1q"
    )
    with command.attach() as stream:
        stream.through("stdout")
    world.web.go_on.set()
    assert command.collect().stdout == b"data: first\n"


def test_rotation_reaches_an_open_connection(under, world, credential, secret):
    sandbox = under(using(credential_rule(credential)))
    command = sandbox.spawn("curl -sN --http1.1 https://api.test/events https://api.test/echo", through="stdout")
    sandbox.api.call("PATCH", f"{CREDENTIALS}/{credential}", {"secret": "rotated-secret"})
    world.web.go_on.set()
    assert command.collect().stdout.endswith(b"<Bearer **************>")
    assert credentials_seen(world) == [f"Bearer {secret}", "Bearer rotated-secret"]


def test_sixth_use_in_a_minute_gets_429_across_sandboxes(node, api, world, secret):
    credential = new_credential(api, secret, rate_limit={"requests": 5, "per": "1m"})
    first, second = (api.create(network_policy=using(credential_rule(credential, prefix="/api"))) for _ in range(2))

    def statuses(sandbox, options):
        return sandbox.sh(f"curl -s -o '/tmp/out#1' -w '%{{http_code}} ' {options}").split()

    assert statuses(first, "--http1.1 'https://api.test/api/[1-3]'") == ["200"] * 3
    node.run("systemctl kill -s KILL space-egress.service")
    assert sorted(statuses(second, "--parallel 'https://api.test/api/[1-4]'")) == ["200", "200", "429", "429"]
    answer = curl(first, "--http1.1 https://api.test/api")
    assert answer.startswith("HTTP/1.1 429")
    assert 0 < int(answer.partition("Retry-After: ")[2].split()[0]) <= 60
    assert len(world.web.requests) == 5
    assert statuses(first, "'https://api.test/free/[1-1]'") == ["200"]
    assert logged(first, kind="credential", decision="denied", credential_reference_id=credential)

    api.call("PATCH", f"{CREDENTIALS}/{credential}", {"rate_limit": {"requests": 5, "per": "1s"}})
    time.sleep(1)
    assert statuses(first, "'https://api.test/api/[1-1]'") == ["200"]
    assert api.call("PATCH", f"{CREDENTIALS}/{credential}", {"rate_limit": {}})["rate_limit"] is None
    assert statuses(second, "'https://api.test/api/[1-8]'") == ["200"] * 8


def test_git_clones_and_pushes_with_a_token_that_it_lacks(under, world, credential, secret):
    repository = world.web.directory / "git/project.git"
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", repository], check=True)
    world.web.git_login = "Basic " + base64.b64encode(f"x-access-token:{secret}".encode()).decode()
    clone = "GIT_TERMINAL_PROMPT=0 git clone -q https://api.test/git/project.git"
    assert b"Username" in under(using()).run(clone).stderr

    sandbox = under(using(credential_rule(credential, prefix="/git/project.git", basic_username="x-access-token")))
    sandbox.sh(f"""
        set -e; {clone} first; cd first; head -c 2000000 /dev/urandom > data; git add data
        git -c user.name=test -c user.email=test@api.test commit -qm pushed; git push -q origin HEAD:main
        cd ..; {clone} second; cmp first/data second/data
    """)
    assert subprocess.run(["git", "log", "--format=%s"], cwd=repository, capture_output=True).stdout == b"pushed\n"


def test_secret_is_stored_nowhere_in_the_clear(node, api, world, secret):
    responses = []
    api.on_response = responses.append
    credential = new_credential(api, secret, name="kept", request_id="once")
    sandbox = api.create(network_policy=using(credential_rule(credential)))
    mark = unique("mark")
    sandbox.sh(f"echo {mark} | tee mark > /dev/shm/mark; curl -si 'https://api.test/echo/{{,drip}}' | tee answer")
    assert credentials_seen(world) == [f"Bearer {secret}"] * 2
    logged(sandbox, kind="credential")
    for path in (CREDENTIALS, f"{CREDENTIALS}/{credential}", f"{sandbox.path}/network-policy", sandbox.path):
        api.get(path)
    sandbox.act("suspend")

    snapshot = inside.sql(node, f"SELECT snapshot_id FROM sandboxes WHERE id = '{sandbox.uuid}'")
    places = {
        f"cat {inside.POOL}/snapshots/{snapshot}/{{vmstate,memory}}": mark,
        f"tar -Sc {inside.POOL}/machines/{sandbox.uuid}/disk.img": mark,
        "journalctl -a -o export": "space-egress",
        "cd /; runuser -u postgres -- pg_dumpall": credential,
        "tar -c /var/lib/space/{postgresql,egress,worker}": credential,
    }
    for listing, control in places.items():
        script = f"exec 3<&0; ({listing}) 2>/dev/null | grep -aoFf <(cat <&3) | sort -u"
        found = inside.output(node, script, input=f"{secret}\n{control}\n")
        assert found == control, listing
    assert not [response for response in responses if secret in response.text]


def test_life_of_a_credential(api, admin, world, secret):
    body = {"name": "token", "secret": secret, "request_id": "first"}
    made = api.call("POST", CREDENTIALS, body, status=201)
    path = f"{CREDENTIALS}/{made['credential_reference_id']}"
    assert api.call("POST", CREDENTIALS, body, status=201) == made == api.get(path)
    assert api.items(CREDENTIALS) == [made]
    for change, field in [
        ({"secret": "another-secret"}, "request_id"),
        ({"name": "b"}, "request_id"),
        ({"request_id": "b"}, "name"),
    ]:
        refused(api.request("POST", CREDENTIALS, body | change), 409, field=field)

    policy = using(credential_rule(made["credential_reference_id"]))
    stranger = admin.new_tenant()
    for method in ("GET", "PATCH", "DELETE"):
        refused(stranger.request(method, path, {"secret": "stolen-credential"}), 404)
    refused(stranger.try_create(network_policy=policy), 400, field="network_policy.network_credential_rules")

    sandbox = api.create(network_policy=policy)
    assert sandbox.id in refused(api.request("DELETE", path), 412)["message"]
    set_policy(sandbox, CLOSED)
    assert api.request("DELETE", path).status_code == 204
    refused(api.request("GET", path), 404)
    refused(api.request("POST", CREDENTIALS, body), 409, field="request_id")
    refused(api.request("PATCH", sandbox.path, {"network_policy": {"mode": "set", "policy": policy}}), 400)


def test_bad_credentials_and_rules_are_refused(shared, credential):
    for body, status, field in [
        ({}, 422, "secret"),
        ({"secret": "short"}, 400, "secret"),
        ({"secret": "two\r\nlines: here"}, 400, "secret"),
        ({"secret": "trailing space "}, 400, "secret"),
        ({"secret": "long enough", "value": 1}, 422, "value"),
        ({"secret": "long enough", "rate_limit": {"requests": 5}}, 400, "rate_limit"),
        ({"secret": "long enough", "rate_limit": {"requests": 0, "per": "1m"}}, 400, "rate_limit.requests"),
        ({"provider": "aws_secrets_manager", "request_id": "x"}, 422, "secret_arn"),
    ]:
        refused(shared.api.request("POST", CREDENTIALS, body), status, field=field)

    rule = credential_rule(credential)
    for policy, complaint in [
        (using(rule) | {"tls_interception": "off"}, "tls_interception"),
        (using(credential_rule(str(uuid.uuid4()))), "no credential"),
    ]:
        assert complaint in refused(shared.api.try_create(network_policy=policy), 400)["message"]
