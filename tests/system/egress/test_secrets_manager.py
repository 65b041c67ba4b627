"""Credentials whose secrets the node fetches from AWS Secrets Manager."""

import json
import secrets
import uuid

import pytest

from tests.harness import dump, inside
from tests.harness.accounts import organization_of
from tests.harness.aws import Aws, arn, json_error
from tests.harness.client import ADMIN, bare, refused, unique
from tests.harness.egress import CREDENTIALS, allowing, credential_rule, curl
from tests.harness.spacectl import Spacectl
from tests.harness.wait import wait_for

TEAM = arn("team/*")


@pytest.fixture(scope="module")
def stand_in(node, servers, tmp_path_factory):
    with Aws(node, tmp_path_factory.mktemp("aws")) as started:
        yield started


@pytest.fixture
def organization(tenant):
    return organization_of(tenant)


@pytest.fixture
def allow(admin, organization):
    return lambda *patterns: admin.call("PATCH", f"{ADMIN}/organizations/{organization}", {"secret_arns": patterns})


@pytest.fixture
def aws(node, stand_in, allow):
    stand_in.reset()
    allow(TEAM)
    yield stand_in
    allow()
    inside.sql(node, "UPDATE credentials SET deleted_at = now(), sealed_secret = NULL WHERE request ? 'secret_arn'")


def new_secret(aws, value=None):
    name = arn(f"team/{unique('secret')}-AbC123")
    aws.secrets[name] = value or f"sk-{secrets.token_hex(16)}"
    return name


def reference(name, **fields):
    return {"provider": "aws_secrets_manager", "request_id": str(uuid.uuid4()), "secret_arn": name} | fields


def create(api, name):
    return api.call("POST", CREDENTIALS, reference(name), status=201)


def path_of(credential):
    return f"{CREDENTIALS}/{credential['credential_reference_id']}"


def using(credential):
    return allowing("api.test", network_credential_rules=[credential_rule(credential["credential_reference_id"])])


def sent(sandbox, world):
    """The secret that a request of the guest's has, or None if the gateway refuses it."""
    world.reset()
    answer = curl(sandbox, "https://api.test")
    if not world.web.requests:
        assert "403" in answer and "has no secret" in answer
        return None
    return world.web.requests[0].headers["authorization"].removeprefix("Bearer ")


def refresh(api, credential, earlier="0"):
    """Spares the test the wait for the next refresh, and returns the credential after it."""
    status = lambda each: (each["fetched_at"], each["problem"])  # noqa: E731
    before = status(api.get(path_of(credential)))
    changes = f"due_at = now(), fetched_at = fetched_at - interval '{earlier}'"
    inside.sql(api.node, f"UPDATE aws_secrets SET {changes}; NOTIFY aws_secrets_due")
    return api.wait_for(lambda: api.get(path_of(credential)), "a refresh", until=lambda now: status(now) != before)


def await_sent(sandbox, world, wanted, timeout=30):
    wait_for(lambda: sent(sandbox, world), f"requests with {wanted}", until=lambda now: now == wanted, timeout=timeout)


def test_guest_gets_the_value_then_the_rotated_one_and_none_once_it_is_not_allowed(
    node, tenant, under, world, aws, allow
):
    name = new_secret(aws)
    first, second = aws.secrets[name], f"sk-{secrets.token_hex(16)}"
    credential = create(tenant, name)
    assert (credential["has_secret"], credential["problem"], credential["secret_arn"]) == (True, None, name)
    sandbox = under(using(credential))
    assert sent(sandbox, world) == first

    aws.secrets[name] = f"{second}\n"
    aws.expire_keys()
    aws.rotate_token()
    assert refresh(tenant, credential)["fetched_at"] > credential["fetched_at"]
    await_sent(sandbox, world, second)

    assert not dump.found_in(dump.take(node), {"first": first, "second": second})
    shown = json.dumps([tenant.items(CREDENTIALS), tenant.items(f"{sandbox.path}/network-log")]) + node.journal(2000)
    assert first not in shown and second not in shown

    allow(arn("team/other-??????"))
    assert sent(sandbox, world) is None
    assert "not among the secret_arns" in tenant.get(path_of(credential))["problem"]
    allow(TEAM)
    await_sent(sandbox, world, second)


@pytest.mark.slow
def test_rotation_arrives_by_itself(tenant, under, world, aws):
    name = new_secret(aws)
    sandbox = under(using(create(tenant, name)))
    aws.secrets[name] = "the rotated one"
    await_sent(sandbox, world, "the rotated one", timeout=90)
    assert aws.fetched.count(name) == 2


def test_outage_keeps_the_value_for_an_hour_and_a_refusal_ends_it(tenant, under, world, aws):
    name = new_secret(aws)
    value, credential = aws.secrets[name], create(tenant, name)
    sandbox = under(using(credential))

    aws.secrets[name] = json_error(400, "ThrottlingException")
    assert "ThrottlingException" in refresh(tenant, credential)["problem"]
    aws.agent_is_down = True
    assert "no keys for its AWS identity" in refresh(tenant, credential)["problem"]
    assert sent(sandbox, world) == value
    assert not refresh(tenant, credential, earlier="1 hour")["has_secret"]
    await_sent(sandbox, world, None)

    aws.agent_is_down, aws.secrets[name] = False, value
    refresh(tenant, credential)
    await_sent(sandbox, world, value)
    aws.secrets[name] = json_error(400, "AccessDeniedException")
    problem = refresh(tenant, credential)["problem"]
    assert "may not read it" in problem and "the-nodes-role" not in problem
    await_sent(sandbox, world, None)

    tenant.call("PATCH", path_of(credential), {"secret": "a secret of its own"})
    assert sent(sandbox, world) == "a secret of its own"


def test_credential_says_why_it_has_no_secret(tenant, aws, allow):
    def problem(name):
        credential = create(tenant, name)
        assert not credential["has_secret"]
        return credential["problem"]

    assert "no secret with exactly this ARN" in problem(arn("team/missing-AbC123"))
    assert "printable ASCII" in problem(new_secret(aws, "two lines\r\nInjected: header"))
    with aws.overridden(AWS_CONTAINER_CREDENTIALS_FULL_URI=""):
        assert "AWS_CONTAINER_CREDENTIALS_FULL_URI is not set" in problem(new_secret(aws))
    with aws.overridden(AWS_CA_BUNDLE=""):
        assert "does not answer" in problem(new_secret(aws))

    # The pattern is for the secret "db", and AWS takes this ARN as the partial one of "db-master".
    aws.secrets[arn("db-master-AbC123")] = "not for this organization"
    allow(arn("db-??????"))
    assert "no secret with exactly this ARN" in problem(arn("db-master"))


def test_only_allowed_and_whole_arns_are_stored(admin, tenant, organization, aws, allow):
    for name, status in [
        (arn("other/key-AbC123"), 403),
        (arn("team/key-AbC123", region="us-east-1"), 403),
        (arn("team/key"), 400),
        ("team/key-AbC123", 400),
        (arn("team/key-AbC123", region="localhost/"), 400),
    ]:
        refused(tenant.request("POST", CREDENTIALS, reference(name)), status, field="secret_arn")
    body = reference(new_secret(aws))
    refused(admin.new_tenant().request("POST", CREDENTIALS, body), 403, reason="secret_arn_not_allowed")
    assert aws.fetched == []

    path = f"{ADMIN}/organizations/{organization}"
    refused(tenant.request("PATCH", path, {"secret_arns": [arn("*")]}), 403)
    for pattern in ("*", arn("team/*", region="*"), arn("team/key")):
        refused(admin.request("PATCH", path, {"secret_arns": [pattern]}), 400, field="secret_arns")
    assert admin.call("PATCH", path, {"name": unique("renamed")})["secret_arns"] == [TEAM]

    made = tenant.call("POST", CREDENTIALS, body, status=201)
    assert create(tenant, body["secret_arn"])["has_secret"]
    assert aws.fetched == [body["secret_arn"]]
    allow()
    assert path_of(tenant.call("POST", CREDENTIALS, body, status=201)) == path_of(made)


def test_organization_names_only_so_many(node, tenant, organization, aws):
    rows = f"'{bare(organization)}', '{arn('team/')}' || n, now() + interval '1 hour' FROM generate_series(1, 255) AS n"
    inside.sql(node, f"INSERT INTO aws_secrets (organization_id, arn, due_at) SELECT {rows}")
    last = new_secret(aws)
    assert create(tenant, last)["has_secret"] and create(tenant, last)["has_secret"]
    refused(tenant.request("POST", CREDENTIALS, reference(new_secret(aws))), 412, field="secret_arn")


def test_only_space_egress_can_have_a_secret_fetched(node, aws):
    name = new_secret(aws)
    call = "varlinkctl call /run/space/secrets.varlink io.space.Secrets.Fetch"

    def gets_it(user):
        answer = node.run(f"cd / && runuser -u {user} -- {call}", input=json.dumps({"arns": [name]}), check=False)
        return aws.secrets[name] in answer.stdout

    assert [*filter(gets_it, ["space-api", "space-egress", "space-worker", "space-store"])] == ["space-egress"]


def test_what_an_earlier_release_stored_says_why_it_is_not_used(node, tenant, organization, aws, allow):
    allow()
    names = {"whole": new_secret(aws), "partial": new_secret(aws)[:-7], "bare": "team/key"}
    for label, name in names.items():
        values = f"new_id(), '{bare(organization)}', '{label}', '{json.dumps(reference(name))}'"
        inside.sql(node, f"INSERT INTO credentials (id, organization_id, name, request) VALUES ({values})")

    def problems():
        return {each["name"]: each["problem"] for each in tenant.items(CREDENTIALS) if each["name"] in names}

    assert "not among the secret_arns" in problems()["whole"]
    allow(TEAM)
    found = tenant.wait_for(problems, "the fetch", until=lambda now: not now["whole"])
    assert "partial ARN" in found["partial"] and "is not the ARN" in found["bare"]
    assert names["partial"] not in aws.fetched


def test_spacectl(node, admin, admin_ctl, aws):
    organization = admin_ctl.text("org", "create", unique("team"), "--secret-arn", TEAM)
    key = admin_ctl.text("key", "create", "test", "--org", organization)
    ctl = Spacectl(node.spacectl, node.url, key, timeout=admin.patience)
    ctl.text("secret", "create", "fetched", "--arn", new_secret(aws))
    assert json.loads(ctl.text("secret", "ls", "--json"))[0]["has_secret"]

    admin_ctl.text("org", "secret-arns", organization, "none")
    assert "not among the secret_arns" in ctl.text("secret", "ls")
    assert "not among the secret_arns" in ctl.failure("secret", "create", "other", "--arn", new_secret(aws))
