"""What a pod of the Helm chart does in the database as it starts and ends."""

import pytest

POOL, OTHER_POOL = (f"00000000-0000-4000-8000-00000000000{digit}" for digit in "12")


@pytest.fixture
def pod(make, rack):
    return make.node(alive=False, pool_id=POOL)


def arrive(db, pod, pool=POOL):
    return db.column("SELECT pod_arrive($1, $2)", pod, pool)[0]


def give(db, **key):
    db.run("SELECT take_given_key('given', $1)", key)
    return db.column("SELECT key_hash FROM api_keys WHERE name = 'given'")


@pytest.mark.parametrize("is_cordoned", [False, True])
def test_a_pod_comes_back_as_the_operator_left_it(db, make, pod, is_cordoned):
    make.set("nodes", pod, is_cordoned=is_cordoned)

    for _ in range(2):
        db.run("SELECT pod_begin_leaving($1)", pod)
    assert make.get("nodes", pod, "is_cordoned")

    assert not arrive(db, pod)
    assert make.get("nodes", pod, "is_cordoned", "cordoned_before_leaving") == (is_cordoned, None)


def test_only_another_pool_gives_up_what_the_node_had(db, make, pod):
    sandbox = make.sandbox(pod, "stopped")

    assert not arrive(db, pod)
    assert make.get("sandboxes", sandbox, "state") == "stopped"

    assert arrive(db, pod, OTHER_POOL)
    assert make.get("sandboxes", sandbox, "state") == "failed"
    assert make.get("nodes", pod, "is_cordoned", "pool_id") == (False, OTHER_POOL)
    assert not arrive(db, pod, OTHER_POOL)


def test_a_node_that_has_never_been_a_pod_keeps_what_it_has(db, make, rack):
    node = make.node(alive=False)
    sandbox = make.sandbox(node, "stopped")

    assert not arrive(db, node)
    assert make.get("sandboxes", sandbox, "state") == "stopped"


def test_only_an_empty_pod_without_the_database_is_removed(db, make, pod):
    def depart():
        return db.column("SELECT pod_depart($1)", pod)[0]

    sandbox = make.sandbox(pod, "suspended")
    assert not depart()
    make.set("sandboxes", sandbox, state="deleted")
    db.run("UPDATE rack SET primary_node = $1", pod)
    assert not depart()
    db.run("UPDATE rack SET primary_node = NULL")
    assert depart()
    assert make.get("nodes", pod, "removed_at")

    arrive(db, pod, OTHER_POOL)
    assert make.get("nodes", pod, "removed_at", "is_cordoned") == (None, False)


def test_a_key_follows_the_secret_and_stays_revoked(db, rack):
    assert give(db, hash="first", prefix="e2b_") == ["first"]
    assert give(db, hash="second", prefix="e2b_") == ["second"]

    db.run("DELETE FROM api_keys")
    assert give(db, hash="second", prefix="e2b_") == []

    assert give(db, hash="third", prefix="e2b_") == ["third"]
    assert give(db) == []
