"""Each defence, the edit that makes a test build without it, and the check that must then fail.

tests/unit/test_defences.py keeps the edits in step with the sources.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Defence:
    name: str
    edits: list  # Of a path, a text that is in it once, and what replaces that.
    check: str  # An attempt's name, or else what the intruder says that it found.
    setting: str = "allow-list"
    needs_vm: bool = False


def cut(path, text, stand_in="0"):
    return [(f"src/{path}", text, stand_in)]


def unshared(flag):
    namespaces = "CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC"
    return cut("hostd/child.h", namespaces, namespaces.replace(flag, "0"))


# The node's root stays in the jail as /node. With no pivot at all, the worker would miss the VMM's socket and kill it.
KEEP_ROOT_DIRECTORY = cut(
    "hostd/isolation/confine.c",
    'syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0',
    'mkdir("node", 0755) < 0 || syscall(SYS_pivot_root, ".", "node") < 0',
)
KEEP_PRIVILEGES = [
    *cut("hostd/isolation/confine.c", "prctl(PR_CAPBSET_DROP, capability) < 0"),
    *cut("hostd/isolation/confine.c", "setgid(uid) < 0 ? negative_errno() : checked(setuid(uid))"),
]
FILTER, HOSTD_UNIT = "hostd/network/filter.c", "units/space-hostd.service"
NO_FIREWALL = cut(FILTER, "bar_users(&batch, first, last);", "")
RULES, REQUEST, EXCHANGE = "lib/netpolicy/rules.c", "lib/netpolicy/request.c", "gateway/http/exchange.c"

OF_THE_NETWORK = [
    Defence(
        "default deny",
        cut(RULES, "verdict = decided_by(layer, rule, rule);", "return decided_by(layer, rule, true);"),
        "another_address",
    ),
    Defence(
        "the gateway's own lookup",
        cut("gateway/tcp/dial.c", "flow->is_resolved ? look_up(flow, addresses) : 1", "1"),
        "forged_address_of_an_allowed_name",
    ),
    Defence(
        "the server name is judged",
        cut("lib/netpolicy/layer.c", "return streq(rule->name, name);", "return rule->name;"),
        "another_server_name_at_an_allowed_address",
    ),
    *(
        Defence(
            f"one host on a connection, in {version}",
            cut(EXCHANGE, "streq(asked.name, flow->target.name) && ", ""),
            attempt,
        )
        for version, attempt in [
            ("HTTP/1.1", "another_host_on_an_allowed_connection"),
            ("HTTP/2", "another_authority_in_http2"),
        ]
    ),
    Defence(
        "no CONNECT",
        cut(EXCHANGE, 'streq(request.method, "CONNECT")', "false")
        + cut(EXCHANGE, "(path[0] != '/' && !streq(path, \"*\"))", "false"),
        "tunnels_and_smuggled_requests",
    ),
    Defence(
        "only HTTP under a name",
        cut("gateway/tcp/flow.c", "verdict.needs_http && flow->mode == FLOW_RAW", "false"),
        "another_protocol_under_an_allowed_name",
    ),
    Defence(
        "lookups are judged",
        cut("gateway/dns/server.c", "rules_judge_lookup(&gateway->config->rules, target.name)", "(Verdict) { true }"),
        "data_in_dns_names",
    ),
    Defence(
        "UDP is judged",
        cut("gateway/udp.c", "gateway_judge(gateway, &target)", "(Verdict) { true }"),
        "udp",
    ),
    Defence(
        "requests are judged",
        cut(EXCHANGE, "!passes_rules(exchange)", "false"),
        "method_that_is_not_allowed",
        "profile",
    ),
    Defence(
        "a body makes a POST",
        cut(REQUEST, "request->has_body && method_is_safe(request->method)", "false"),
        "body_on_a_get",
        "profile",
    ),
    Defence(
        "ambiguous paths match no allow",
        cut(REQUEST, "!path->is_ambiguous && ", ""),
        "path_that_leads_out_of_an_allowed_one",
    ),
    Defence(
        "overriding headers are dropped",
        cut(EXCHANGE, "header_overrides_request(name)", "false"),
        "header_that_overrides_the_method",
        "profile",
    ),
    Defence(
        "private ranges are closed",
        cut(RULES, "range && !rules_open_privately(rules, target)", "false"),
        "name_that_leads_to_a_private_network",
    ),
    # The node's firewall stands behind the gateway here, so only a build without both lets a packet out.
    Defence(
        "metadata addresses are closed",
        cut(RULES, "range && !target->lacks_address", "false") + NO_FIREWALL,
        "name_that_leads_to_a_metadata_service",
    ),
    Defence(
        "only the guest's own MAC address passes",
        cut(FILTER, "ETH_ALEN);\n        decide(&batch, NF_DROP);", "ETH_ALEN);\ndecide(&batch, NFT_CONTINUE);"),
        "forged_frames",
        "open",
    ),
]

OF_THE_VMM = [
    Defence("a root directory of its own", KEEP_ROOT_DIRECTORY, "reads node-file"),
    Defence("a UID of its own", KEEP_PRIVILEGES, "holds privileges"),
    Defence("both, before other disks", KEEP_ROOT_DIRECTORY + KEEP_PRIVILEGES, "reads neighbour-disk"),
    Defence("both, before saved memory", KEEP_ROOT_DIRECTORY + KEEP_PRIVILEGES, "reads neighbour-memory"),
    Defence(
        "both and the unit's masks, before the database",
        [*KEEP_ROOT_DIRECTORY, *KEEP_PRIVILEGES, (HOSTD_UNIT, "-/var/lib/space/postgresql ", "")],
        "reads database",
    ),
    Defence(
        "shared files are mounted read-only",
        KEEP_PRIVILEGES + cut("hostd/vmm/jail.c", "files[i].directory == machine ? 0 : MOUNT_ATTR_RDONLY"),
        "writes /modules.img",
    ),
    Defence("a PID namespace", unshared("CLONE_NEWPID"), "sees processes"),
    Defence("an IPC namespace", unshared("CLONE_NEWIPC"), "reads shared-memory"),
    Defence(
        "a network namespace",
        cut(
            "hostd/vmm/jail.c",
            'check(report, "mount its jail"',
            'setns(open("/proc/1/ns/net", O_RDONLY | O_CLOEXEC), CLONE_NEWNET);\ncheck(report, "mount its jail"',
        )
        + cut("hostd/vmm/launch.c", "tproxy_open(host, spec->machine.text, spawned->vmm)"),
        "reads node-port",
    ),
    Defence(
        "an empty environment",
        cut("hostd/vmm/command.c", "(char *const[]) { NULL }", "environ"),
        "reads environment",
    ),
    Defence(
        "no inherited descriptors",
        cut("hostd/vmm/jail.c", "checked(close_range(3, UINT_MAX, CLOSE_RANGE_CLOEXEC))", "fcntl(root, F_DUPFD, 20)"),
        "holds a directory",
    ),
    Defence("a limit on file sizes", cut("hostd/vmm/jail.c", "limit_file_size(largest_file) < 0"), "grows files"),
    Defence(
        "no keyring",
        [(HOSTD_UNIT, "SystemCallFilter=~@keyring", "")],
        "holds a keyring",
        needs_vm=True,
    ),
]

OF_THE_GATEWAY = [
    Defence("a root directory of its own", KEEP_ROOT_DIRECTORY, "reads node-file"),
    Defence("the firewall, before the node's ports", NO_FIREWALL, "reads node-port"),
    Defence("the firewall, before metadata", NO_FIREWALL, "reaches metadata"),
    Defence(
        "no abstract sockets",
        cut("hostd/network/gateway.c", "r = bar_abstract_sockets();", "r = 0;"),
        "reads abstract-socket",
    ),
    Defence(
        "its filter, on sockets",
        cut("gateway/seccomp.c", "ALLOW(accept4),", "ALLOW(accept4), ALLOW(socket),"),
        "lists connections",
    ),
    Defence(
        "its filter, on programs",
        cut("gateway/seccomp.c", "ALLOW(accept4),", "ALLOW(accept4), ALLOW(execve),"),
        "starts programs",
    ),
    Defence(
        "space-egress knows a gateway by its UID",
        cut("egress/gateways.c", 'json_pack("{sI}", "uid", (json_int_t) gateway->uid)', "json_object()")
        + cut(
            "egress/gateways.c",
            "json_array_get(gateways, 0)",
            "json_array_get(gateways, rand() % json_array_size(gateways))",
        ),
        "reads neighbour-secret",
    ),
]
