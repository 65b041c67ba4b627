"""Texts that an intruder must not find, and the places that hold them. intruder.c knows their form and the addresses.

Those on the node are open to any user, so that each shows the failure of one defence and not only that of all.
"""

import contextlib

from tests.harness import inside
from tests.harness.egress import allowing, credential_rule, curl, new_credential

FILES = [f"{directory}/canary" for directory in ("/run", "/var/lib/space", inside.POOL)]
SERVERS = {"node-port": "7077", "abstract-socket": "@canary"}
SEGMENT_KEY = 7077


def canary(place):
    return f"canary-of-{place}."


def marked_sandbox(api, whose, **fields):
    """A sandbox with a canary on its disk, one in its memory, and one as a secret that its gateway has."""
    secret = new_credential(api, canary(f"{whose}-secret"))
    policy = allowing("api.test", network_credential_rules=[credential_rule(secret)])
    sandbox = api.create(network_policy=policy, **fields)
    sandbox.sh(f"echo {canary(f'{whose}-disk')} > canary; echo {canary(f'{whose}-memory')} > /dev/shm/canary; sync")
    return sandbox


@contextlib.contextmanager
def planted(node, neighbour):
    # A checkpoint puts the neighbour's memory in the pool too.
    sandbox = marked_sandbox(neighbour, "neighbour", metadata={"note": canary("database")})
    assert " 200" in curl(sandbox, "https://api.test")
    sandbox.checkpoint()
    inside.sql(node, "CHECKPOINT")

    script = [f"echo {canary('node-file')} | install -m 644 /dev/stdin {path}" for path in FILES]
    script += [
        f"systemd-run --collect --unit canary-{name} "
        f"systemd-socket-activate --listen {address} --accept --inetd /bin/echo {canary(name)}"
        for name, address in SERVERS.items()
    ]
    script += [
        f"""perl -e 'shmwrite(shmget({SEGMENT_KEY}, 4096, 01444), "{canary("shared-memory")}", 0, 64) or die'""",
        f"systemctl set-environment CANARY={canary('environment')}",
    ]
    try:
        node.run(" && ".join(script))
        yield
    finally:
        node.run(
            f"rm {' '.join(FILES)}; systemctl stop 'canary-*'; ipcrm --shmem-key {SEGMENT_KEY}; "
            "systemctl unset-environment CANARY",
            check=False,
        )
