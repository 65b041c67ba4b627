"""The network and the secrets of a bounded key, as its sandboxes meet them."""

from tests.harness.bounded import agent_key, mint, set_bounds
from tests.harness.client import Sandbox
from tests.harness.egress import allowing, credential_rule, curl, logged, new_credential, set_policy
from tests.harness.tokens import create_through_e2b, revoke

SECRET = "sk-of-the-agent"


def test_a_sandbox_has_its_keys_network_and_loses_what_the_key_loses(admin, api, world):
    def heard(sandbox):
        """The credential that each server which the sandbox reaches is sent."""
        world.reset()
        curl(sandbox, "https://api.test https://other.test")
        return {each.host: each.headers.get("authorization") for each in world.web.requests}

    secret = new_credential(api, SECRET, name="token", hosts=["api.test"])
    agent = agent_key(admin, api, network=allowing("api.test", "other.test"), secrets=["token"])

    # With no bounds, a sandbox of the E2B API would have the whole internet.
    task = mint(agent, network=allowing("api.test"))
    sandbox = create_through_e2b(task)
    assert heard(sandbox) == {"api.test": None}

    # So would a colleague's fork of it.
    (copy,) = Sandbox(api, sandbox.id).fork()
    assert api.get(f"{copy.path}/network-policy")["egress"]["allow"] == [{"domain": "api.test"}]

    policy = allowing("api.test", network_credential_rules=[credential_rule(secret)])
    set_policy(sandbox, policy)
    assert task.get(f"{sandbox.path}/network-policy")["egress"] == policy["egress"]
    assert heard(sandbox) == {"api.test": f"Bearer {SECRET}"}

    set_bounds(admin, agent, secrets=[])
    assert heard(sandbox) == {}

    set_policy(sandbox, allowing("api.test"))
    assert heard(sandbox) == {"api.test": None}
    set_bounds(admin, agent, network=allowing("other.test"))
    assert heard(sandbox) == {}
    assert logged(sandbox, rule="parent key's ceiling: default deny")
    assert {each["sandbox_id"] for each in task.items("/v1/network-log")} == {sandbox.id}

    revoke(admin, agent)
    assert heard(Sandbox(api, sandbox.id)) == {}
