"""From three nodes that stand alone to one rack. These come first, and build on each other."""

import contextlib
import json
import socket
import ssl

import pytest

from tests.harness import inside
from tests.harness.client import ADMIN, Client, refused
from tests.harness.rack import RACK
from tests.harness.store import store_without_listing


def test_first_node_keeps_what_it_had(machines):
    first = machines.nodes[0]
    assert "in no rack" in first.refusal("rack", "token")
    assert "not one of the node's addresses" in first.refusal("rack", "init", "--address", "192.0.2.9")
    sandbox = first.admin.create()
    sandbox.sh("echo before >/dev/shm/note")

    machines.found()
    assert sandbox.sh("cat /dev/shm/note") == "before"
    assert "in a rack already" in first.refusal("rack", "init")
    assert "has none" in first.refusal("node", "drain", first.address)
    sandbox.delete()


def test_bad_tokens_change_nothing(machines):
    first, second, _ = machines.nodes
    token, expired = first.ctl("rack", "token"), first.ctl("rack", "token", "--expires", "0.001s")

    def flipped(index):
        return token[:index] + ("1" if token[index] == "0" else "0") + token[index + 1 :]

    assert "48 hex digits" in second.refusal("node", "join", "nonsense")
    assert "unknown, has expired" in second.refusal("node", "join", flipped(0))
    assert "unknown, has expired" in second.refusal("node", "join", expired)
    assert "does not have the certificate" in second.refusal("node", "join", flipped(30))
    assert "does not answer" in second.refusal("node", "join", token.replace(first.address, machines.switch.address))
    refused(Client(first, None).request("POST", "/rack/v1/join", {"token": token, "node_id": "x"}), 403)

    sandbox = second.admin.create()
    assert "needs erase" in second.refusal("node", "join", token)
    assert sandbox.sh("echo unharmed") == "unharmed"


def test_join_by_command_and_from_the_set_up(machines):
    first, second, third = machines.nodes
    old, token = second.admin, first.ctl("rack", "token")
    second.ctl("node", "join", "--erase", token.upper())
    machines.await_joined(second)
    refused(old.request("GET", "/v1/status"), 401)
    assert second.admin.sandbox_ids() == []
    assert "used up" in third.refusal("node", "join", token)
    assert "in a rack already" in second.refusal("node", "join", first.ctl("rack", "token"))

    # What a join_token in the wizard or the settings file leaves for the first start.
    request = json.dumps({"token": second.ctl("rack", "token")})
    third.run("cat >/var/lib/space/node/join.json && systemctl start space-join", input=request)
    machines.await_joined(third)

    assert len({node.admin.request("GET", "/ca.crt").text for node in machines.nodes}) == 1
    assert [each["ready"] for each in third.admin.get("/v1/status")["nodes"]] == [True] * 3
    assert inside.unit(third, "space-postgresql")["ActiveState"] == "inactive"
    assert "admitNode" in first.ctl("audit")
    assert third.address in first.ctl("node", "status", "--node", third.address)


def test_store_is_tried_before_it_is_kept(machines):
    first, store = machines.nodes[0], machines.store
    assert "403" in first.refusal("rack", "store", store.url, store.access_key, input="wrong")
    assert "does not answer" in first.refusal("rack", "store", store.url.replace("8333", "1"), "a", input="b")
    with store_without_listing(machines.switch) as url:
        assert "s3:ListBucket" in first.refusal("rack", "store", url, "a", input="b")
    assert machines.describe()["store"] is None

    machines.use_store()
    assert store.url in first.ctl("rack", "status")
    assert store.secret_key not in json.dumps([first.admin.get(RACK), first.admin.items(f"{ADMIN}/audit-log")])
    assert store.keys("checks") == set()


def test_host_daemon_does_not_see_the_keys_that_came_with_the_rack(rack):
    keys = "/var/lib/space/rack/ca.pem /run/space/rack/node.pem /var/lib/space/egress/sealing-key.pem"
    for node in rack.nodes:
        node.run(f"ls {keys}")
        root = f"/proc/{inside.main_pid(node, 'space-hostd')}/root"
        node.run(f"test -d {root}/var/lib/space/pool && for key in {keys}; do test ! -e {root}$key || exit; done")


@pytest.mark.usefixtures("bundled")
def test_strangers_get_nowhere_and_each_daemon_has_its_own_role(rack):
    first, second, _ = rack.nodes
    sessions = rack.rows(
        "SELECT DISTINCT usename, ssl, client_dn FROM pg_stat_activity JOIN pg_stat_ssl USING (pid)"
        " WHERE client_addr IS NOT NULL"
    )
    assert {"space-api", "space-worker", "space-link"} <= {each["usename"] for each in sessions}
    assert all(each["ssl"] and each["client_dn"] == f"/CN={each['usename']}" for each in sessions)

    def psql(user, target):
        return second.run(f"cd /; runuser -u {user} -- psql -w '{target} dbname=space' -c ''", check=False).stderr

    assert psql("space-api", "host=/run/space/database") == ""
    assert "only as itself" in psql("space-api", "host=/run/space/database user=postgres")
    assert "closed the connection" in psql("nobody", "host=/run/space/database user=postgres")
    assert "valid client certificate" in psql("nobody", f"host={first.address} user=postgres")

    for identity in (None, second.root / "run/space/rack/space-standby.pem"):
        context = ssl.create_default_context(cadata=rack.describe()["ca"])
        context.check_hostname = False
        if identity:
            context.load_cert_chain(identity)
        request = b'{"service": "call", "method": "io.space.Admin.GetNode", "parameters": {}}'
        with rack.switch.inside(), context.wrap_socket(socket.create_connection((first.address, 7443), 30)) as link:
            answer = b""
            with contextlib.suppress(ssl.SSLError, ConnectionError):
                link.sendall(len(request).to_bytes(4) + request)
                answer = link.recv(4)
            assert answer == b""
