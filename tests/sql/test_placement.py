"""Which node gets a sandbox, and when a sleeping one moves."""

import pytest

from tests.sql.rows import SHAPE

pytestmark = pytest.mark.usefixtures("rack")


@pytest.fixture
def chosen(db):
    """The nodes that some dozens of tries choose."""
    db.run("SELECT setseed(0)")
    return lambda **more: set(db.column("SELECT choose_node($1) FROM generate_series(1, 50)", SHAPE | more))


def test_node_states(db, make):
    nodes = {
        "ready": make.node(),
        "cordoned": make.node(is_cordoned=True),
        "draining": make.node(is_cordoned=True, draining_since="now"),
        "starting": make.node(ready=False),
        "lost": make.node(alive=False),
        "fenced": make.node(fenced_at="now"),
        "removed": make.node(fenced_at="now", removed_at="now"),
    }
    assert db.column("SELECT node_state(nodes) FROM nodes ORDER BY id") == list(nodes)
    assert db.column("SELECT id FROM node_status WHERE NOT alive") == [nodes["lost"]]


def test_only_ready_living_nodes_are_eligible(make, chosen):
    make.node(alive=False)
    make.node(ready=False)
    make.node(is_cordoned=True)
    assert chosen() == {None}
    node = make.node(vcpu=1)
    assert chosen() == {node}


def test_room_is_the_share_of_the_scarcest_resource_that_is_asked_for(db, make):
    node = make.node()
    make.sandbox(node, vcpu=9)
    for wish, room in [
        ({}, 1),
        ({"vcpu": 0, "memory_mib": 1536}, 0.75),
        ({"vcpu": 1}, -0.25),
        ({"disk_mib": 99000}, 0),
    ]:
        assert db.value("SELECT room_after($1, $2)", node, wish) == room


def test_emptiest_wins_and_the_closest_if_none_has_room(make, chosen):
    full, roomy = make.node(), make.node()
    make.sandbox(full, vcpu=4)
    assert chosen() == chosen(vcpu=100) == {roomy}


def test_low_pool_has_no_room(make, chosen):
    low, other = make.node(), make.node(vcpu=1)
    make.low_pool(low)
    assert chosen(prefers=low) == {other}


def test_equal_nodes_share_the_load_and_room_is_found_wherever_it_is(make, chosen):
    nodes = [make.node() for _ in range(6)]
    assert chosen() == set(nodes)
    for node in nodes[1:]:
        make.sandbox(node, vcpu=8)
    assert chosen() == {nodes[0]}


def test_affinity_ranks_base_spare_capture_and_preference(make, chosen):
    plain, with_base, with_spare, with_capture = (make.node() for _ in range(4))
    make.snapshot(with_base)
    make.spare(plain, stage="starting")
    make.spare(plain, vcpu=2)
    make.set("nodes", with_capture, is_cordoned=True)
    assert chosen(digest="digest") == {with_base}
    make.spare(with_spare)
    assert chosen(digest="digest") == {with_spare}

    make.set("nodes", with_capture, is_cordoned=False)
    capture = make.capture(plain, stored=True)
    make.insert("holdings", node_id=with_capture, area="snapshots", id=capture)
    assert chosen(digest="digest", capture=capture) == {with_capture}

    make.sandbox(plain, vcpu=7)
    assert chosen(digest="digest", capture=capture, prefers=plain) == {plain}
    make.sandbox(plain)
    assert chosen(digest="digest", capture=capture, prefers=plain) == {with_capture}


def test_capture_that_is_not_uploaded_is_only_on_its_node(make, chosen):
    home, _ = make.node(vcpu=0), make.node()
    assert chosen(capture=make.capture(home)) == {home}


def test_memory_needs_the_same_driver_and_cpu_but_a_disk_does_not(make, chosen):
    same, other_cpu, emulated = make.node(), make.node(cpu="other"), make.node(driver="qemu")
    assert chosen(memory=make.capture(same)) == {same}
    assert chosen(memory=make.capture(same, driver="qemu", cpu="any")) == {emulated}
    assert chosen(memory=make.capture(same, kit="")) == {same, other_cpu, emulated}


def test_memory_needs_all_the_features_that_it_had_if_both_sides_record_them(make, chosen):
    fewer, more = make.node(cpu_features=["avx2"]), make.node(cpu_features=["avx2", "avx512vnni"])
    not_upgraded = make.node()
    assert chosen(memory=make.capture(more, cpu_features=["avx512vnni", "avx2"])) == {more, not_upgraded}
    assert chosen(memory=make.capture(fewer, cpu_features=["avx2"])) == {fewer, more, not_upgraded}
    assert chosen(memory=make.capture(not_upgraded)) == {fewer, more, not_upgraded}


def place_for_wake(db, sandbox):
    return tuple(db.row("SELECT * FROM settle_for_wake($1)", sandbox).values())


@pytest.mark.parametrize("trouble", [{"vcpu": 0}, {"is_cordoned": True}, {"alive": False}])
def test_sleeper_moves_with_its_volumes_when_its_node_cannot_wake_it(db, make, trouble):
    home, other = make.node(**trouble), make.node()
    sandbox = make.suspended(home, stored=True, volumes=[])
    snapshot, volume = make.get("sandboxes", sandbox, "snapshot_id"), make.volume(home, last_owner_id=sandbox)

    assert place_for_wake(db, sandbox) == (other, False)
    assert make.get("sandboxes", sandbox, "node_id", "generation", "arrives_from") == (other, 1, snapshot)
    assert make.get("volumes", volume, "node_id", "arrives_from") == (other, snapshot)
    assert make.get("snapshots", snapshot, "node_id") == other

    unused = "SELECT area FROM unused_holdings WHERE node_id = $1 ORDER BY area"
    assert db.column(unused, home) == ["machines", "volumes"]
    make.set("sandboxes", sandbox, arrives_from=None)
    assert db.column(unused, home) == ["machines", "snapshots", "volumes"]


def test_sleeper_stays_unless_a_move_is_needed_safe_and_of_use(db, make):
    roomy, full = make.node(disk_mib=1000), make.node(vcpu=0, fenced_at="now")
    make.node()
    queued = make.suspended(make.node(vcpu=0), stored=True)
    make.operation(queued, "update")

    assert place_for_wake(db, make.suspended(roomy, stored=True)) == (roomy, False)
    assert place_for_wake(db, make.suspended(full)) == (full, True)
    assert place_for_wake(db, make.suspended(full, stored=True, vcpu=9)) == (full, True)
    assert place_for_wake(db, queued) == (make.get("sandboxes", queued, "node_id"), False)
    assert db.column("SELECT DISTINCT generation FROM sandboxes") == [0]


def test_volumes_gather_on_the_newest_ones_node(db, make):
    old, new = make.node(), make.node()
    make.volume(old)
    make.volume(new)
    make.volume(old, deleted_at="now")
    make.volume(make.node(is_cordoned=True))
    assert db.value("SELECT volume_home($1)", make.tenant) == new
