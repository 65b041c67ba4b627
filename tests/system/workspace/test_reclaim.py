"""What a guest reports as free is bounded before the node acts on it."""

from tests.harness import guest, inside


def test_a_flood_of_tiny_and_stray_extents_costs_the_node_little(node, sandbox):
    sandbox.sh(guest.python("mock_agent.py", "extents"), user="root")
    with inside.memory_growth(node) as growth:
        sandbox.act("suspend")
    assert max(growth.values()) < 8, growth
