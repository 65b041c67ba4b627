"""Each module is one organization, for which the SDKs' variables are set.

A test runs under the baseline SDK. One marked any_sdk runs under the current release too, and one marked current_sdk
only there.
"""

import pytest

from tests.harness import e2b as sdks

sdks.make_importable()


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if sdks.RELEASE == "baseline":
            return not item.get_closest_marker("current_sdk")
        return item.get_closest_marker("current_sdk") or item.get_closest_marker("any_sdk")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="module", autouse=True)
def e2b_tenant(node, admin, base_snapshot, tmp_path_factory):
    """The native client of the same organization."""
    tenant = admin.new_tenant()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in sdks.environment(node, tenant.key, tmp_path_factory.mktemp("e2b")).items():
            patch.setenv(name, value)
        yield tenant
    tenant.delete_all()


@pytest.fixture(scope="module")
def box(e2b_tenant):
    """One sandbox for the tests of a module."""
    from e2b import Sandbox

    return Sandbox.create(timeout=3600)
