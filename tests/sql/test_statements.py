"""Every statement in the C sources fits the schema: this tree's, and those of the releases that may run beside it."""

import pytest

from tests.harness.node import REPO
from tests.harness.release import EARLIER_RELEASES, sources_from_history
from tests.sql.libpq import DatabaseError
from tests.sql.statements import find_statements

DAEMONS = ("space-api", "space-worker", "space-builder", "space-egress", "space-webhooks", "space-link")


def roles_for(path):
    """The statement must be allowed to one of these. Only a program's own folder says for sure who runs it."""
    folders = path.split("/")
    if f"space-{folders[1]}" in DAEMONS:
        return [f"space-{folders[1]}"]
    if path.startswith("src/lib/service/"):
        return ["space-api"]
    return DAEMONS if path.startswith("src/lib/") else ["postgres"]


def refusal(db, role, text):
    """EXPLAIN checks a role's rights as running the statement would."""
    try:
        db.run(f'SET ROLE "{role}"; EXPLAIN (GENERIC_PLAN) {text}; RESET ROLE')
    except DatabaseError as error:
        return f"as {role}: {error}"
    return None


def fault_in(db, statement):
    try:
        parameters = db.prepare(statement.text)
    except DatabaseError as error:
        return str(error)
    if statement.arguments not in (None, parameters):
        return f"it has {parameters} parameters, and is given {statement.arguments}"

    for role in roles_for(statement.path):
        if not (reason := refusal(db, role, statement.text)):
            return None
    return reason


def check(db, statements):
    assert len(statements) > 300
    faults = [f"{each.path}: {fault.strip()}\n    {each.text}" for each in statements if (fault := fault_in(db, each))]
    if faults:
        pytest.fail("\n\n".join(faults), pytrace=False)


def test_this_tree(db, rack):
    check(db, find_statements(REPO))


@pytest.mark.parametrize("release", EARLIER_RELEASES)
def test_earlier_release(db, rack, release):
    check(db, find_statements(sources_from_history(release)))


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ('SQL("SELECT " COLUMN " FROM sandboxes WHERE id = $1", text(a, b))', None),
        ('SQL(a ? "SELECT $1::text" : "SELECT colour FROM nodes", a)', 'column "colour" does not exist'),
        ('SQL("SELECT FROM nodes WHERE id = $1", a, b)', "it has 1 parameters, and is given 2"),
        ('SQL("SELECT 1; DELETE FROM api_keys")', "permission denied for table api_keys"),
        ('SQL("SELECT fence_node($1, true)", a)', "permission denied for function fence_node"),
        ('"SELECT FROM nowhere"', 'relation "nowhere" does not exist'),
    ],
)
def test_the_check_finds_faults(db, tmp_path, code, fault):
    (tmp_path / "src/worker").mkdir(parents=True)
    (tmp_path / "src/lib").symlink_to(REPO / "src/lib")
    (tmp_path / "src/worker/a.c").write_text(f'#include "lib/db/query.h"\n#define COLUMN "state"\n{code};\n')

    *_, last = find_statements(tmp_path)
    found = fault_in(db, last)
    assert fault in found if fault else found is None
