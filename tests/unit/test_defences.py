"""The edits that take each defence out for `make test-containment` still fit the sources."""

import pytest

from tests.containment.defences import OF_THE_GATEWAY, OF_THE_NETWORK, OF_THE_VMM
from tests.harness.node import REPO


@pytest.mark.parametrize("defence", OF_THE_NETWORK + OF_THE_VMM + OF_THE_GATEWAY, ids=lambda each: each.name)
def test_each_edit_has_one_place(defence):
    for path, old, _ in defence.edits:
        assert (REPO / path).read_text().count(old) == 1, f"{path} needs exactly one {old!r}"
