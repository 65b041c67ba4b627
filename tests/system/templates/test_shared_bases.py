"""A user of the admin's own organization cannot put a template in the place of one that the operator names."""

import pytest

from tests.harness import builds, inside
from tests.harness.accounts import new_key, organization_of
from tests.harness.client import ADMIN, bare, unique

PLANTED = builds.recipe("seed", PLANTED="yes")


@pytest.fixture(scope="module")
def operator(admin, base_snapshot):
    """An admin's key, in an organization whose user has a template named base."""
    user = admin.new_tenant()
    builds.start(user, "base", recipe=PLANTED).succeeded()
    yield new_key(admin, user, role="admin")
    user.delete_all()


@pytest.fixture
def planted_id(node, operator):
    """A template can be named by its ID too, and no shared one answers to this."""
    organization = bare(organization_of(operator))
    return inside.sql(node, f"SELECT id FROM custom_templates WHERE organization_id = '{organization}'").replace(
        "-", ""
    )


def test_a_shared_build_starts_from_no_template_of_an_organization(operator, planted_id, api):
    name = unique("shared")
    try:
        build = builds.start(operator, name, ADMIN, recipe=builds.recipe("base")).succeeded()
        assert api.create(template=name).sh("echo ${PLANTED:-no}") == "no"

        # The user's build began with the same step, and its cache must not be used either.
        assert not build.cached_steps

        failed = builds.start(operator, name, ADMIN, dockerfile=f"FROM template://{planted_id}").failed()
        assert "there is no template" in failed.result["error"]
    finally:
        operator.call("DELETE", f"{ADMIN}/templates/{name}")


def test_a_warm_pool_holds_the_shared_template_unless_it_names_an_organization(operator, planted_id):
    path, organization = f"{ADMIN}/warm-pools/{unique('pool')}", organization_of(operator)
    try:
        assert operator.call("PUT", path, {"size": 0, "template": "base"})["organization_id"] is None
        assert operator.call("PUT", path, {"size": 0, "template": planted_id})["organization_id"] == organization
        named = operator.call("PUT", path, {"size": 0, "template": "base", "organization_id": organization})
        assert named["organization_id"] == organization
    finally:
        operator.call("DELETE", path)
