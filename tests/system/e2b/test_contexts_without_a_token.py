"""What someone who knows only an interpreter's ID can do: the SDKs' four calls on contexts, within bounds."""

import pytest

from tests.harness.client import unknown_id
from tests.harness.tokens import create_through_e2b, e2b_id, port_path, read_head, send, visit
from tests.harness.wait import parallel

INTERPRETER = 49999
CONTEXT = unknown_id("c").removeprefix("c_")
CODE = {"code": "open('/tmp/ran', 'w')"}


@pytest.fixture(scope="module")
def interpreter(e2b_tenant):
    patience, e2b_tenant.patience = e2b_tenant.patience, 600  # The first waits for the template's snapshot.
    sandbox = create_through_e2b(e2b_tenant, "code-interpreter-v1")
    e2b_tenant.patience = patience
    return sandbox


def call(sandbox, method, path, body=None, **options):
    return visit(sandbox, INTERPRETER, None, path, method, body=body, **options)


@pytest.mark.parametrize("protocol", ["tcp", "websocket", "h2c"])
def test_no_upgrade_leads_past_the_check(node, interpreter, protocol):
    headers = {"Connection": "Upgrade", "Upgrade": protocol}
    with send(node, "GET", f"{port_path(interpreter, INTERPRETER)}/contexts", headers) as connection:
        assert read_head(connection).startswith(b"HTTP/1.1 403")


@pytest.mark.parametrize(
    "method, path",
    [
        ("POST", "/execute"),
        ("POST", "/contexts/../execute"),
        ("POST", "/contexts/%2e%2e/execute"),
        ("POST", "/contexts?/../execute"),
        ("POST", "/contextsx"),
        ("POST", f"/contexts/{CONTEXT}"),
        ("POST", f"/contexts/{CONTEXT}/restart/more"),
        ("GET", f"/contexts/{CONTEXT}"),
        ("GET", "/health"),
        ("PUT", "/contexts"),
        ("DELETE", "/contexts/"),
    ],
)
def test_any_other_call_needs_a_token(node, interpreter, method, path):
    with send(node, method, port_path(interpreter, INTERPRETER) + path, {"Content-Length": 0}) as connection:
        assert read_head(connection).startswith(b"HTTP/1.1 403")


def test_bodies_are_small_and_only_where_the_call_has_one(interpreter):
    assert call(interpreter, "POST", "/contexts", {"language": "bash", "padding": " " * 5000}).status_code == 403
    assert call(interpreter, "POST", "/contexts", data=iter([b"{}"])).status_code == 403
    assert call(interpreter, "GET", "/contexts", CODE).status_code == 403


def test_the_token_of_another_port_runs_no_code(interpreter):
    token = interpreter.api.call("POST", f"{interpreter.path}/ports/3000/open")["exposure"]["token"]
    assert visit(interpreter, INTERPRETER, token, "/execute", "POST", body=CODE).status_code == 403
    assert interpreter.run("test -e /tmp/ran").code == 1


def test_contexts_are_bounded_by_the_sandboxs_memory(interpreter):
    most = interpreter.get()["allocated"]["memory_mib"] // 128
    had = len(call(interpreter, "GET", "/contexts").json())
    answers = parallel(lambda _: call(interpreter, "POST", "/contexts", {"language": "bash"}), range(most + 4))
    assert sorted(each.status_code for each in answers) == [200] * (most - had) + [429] * (had + 4)

    access = {"X-Access-Token": interpreter.api.get(f"/sandboxes/{e2b_id(interpreter)}")["envdAccessToken"]}
    extra = call(interpreter, "POST", "/contexts", {"language": "bash"}, headers=access).json()
    assert '"42"' in call(interpreter, "POST", "/execute", {"code": "6 * 7"}, headers=access).text

    made = next(each.json() for each in answers if each.ok)
    assert call(interpreter, "POST", f"/contexts/{made['id']}/restart").ok
    assert all(call(interpreter, "DELETE", f"/contexts/{each['id']}").ok for each in (made, extra))
    assert call(interpreter, "POST", "/contexts", {"language": "bash"}).ok
