"""spacectl apply."""

import json

import pytest

from tests.harness.client import ADMIN, unique

ARN = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:research/*"


def apply(admin_ctl, **parts):
    admin_ctl.text("apply", "-", input=json.dumps(parts))


@pytest.fixture
def pools(admin):
    def sizes():
        return {pool["name"]: pool["size"] for pool in admin.items(f"{ADMIN}/warm-pools")}

    before = sizes()
    yield sizes
    for name, size in before.items():
        admin.call("PUT", f"{ADMIN}/warm-pools/{name}", {"size": size, "template": "seed"})


def test_applying_again_changes_only_the_parts_that_the_file_has(admin, admin_ctl, pools):
    name = unique("org")

    wanted = {"seed": {"size": 1}, "other": {"size": 0, "template": "seed"}}
    apply(admin_ctl, organizations={name: {"limits": {"vcpu": 4, "sandboxes": 2}}}, warm_pools=wanted)
    assert pools() == {"seed": 1, "other": 0}

    apply(admin_ctl, organizations={name: {"limits": {"sandboxes": 3}, "secret_arns": [ARN]}})
    (organization,) = [each for each in admin.items(f"{ADMIN}/organizations") if each["name"] == name]
    limits = admin.get(f"{ADMIN}/organizations/{organization['id']}/limits")["limits"]
    assert (limits["sandboxes"], limits.get("vcpu"), organization["secret_arns"]) == (3, None, [ARN])
    assert pools() == {"seed": 1, "other": 0}

    admin_ctl.text("pool", "set", "seed.base", "0", "--template", "seed")
    apply(admin_ctl, warm_pools={"seed": {"size": 1}})
    assert pools() == {"seed": 1, "seed.base": 0}
    admin_ctl.text("pool", "rm", "seed.base")


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"warmPools": {}}, '"warmPools", which is none of: egress, organizations, templates, warm_pools'),
        ({"templates": {"python": "FROM python"}}, '"python" must be a JSON object'),
        ({"warm_pools": []}, '"warm_pools" must be a JSON object'),
    ],
)
def test_a_mistake_is_named_before_anything_changes(admin, admin_ctl, mistake, cause):
    name = unique("org")

    assert cause in admin_ctl.failure("apply", "-", input=json.dumps({"organizations": {name: {}}} | mistake))
    assert name not in admin_ctl.text("org", "ls")
