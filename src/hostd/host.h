/* host.h: the state of space-hostd, the only daemon that runs as root.
 *
 * The other daemons have no privileges, and ask this one for whatever needs them: starting a VMM in its jail,
 * giving it a network, and changing the btrfs pool. What they may ask is a fixed table of Varlink methods,
 * called verbs here.
 *
 *   verbs/       the table, who may call each verb, and the checks of its arguments
 *   vmm/         launching a VMM in its jail, and the write guard that traces it
 *   network/     a sandbox's network namespace, its nftables rules, and the start of its gateway
 *   isolation/   the cgroups, UIDs and loss of privileges that VMMs and gateways have in common
 *   pool/        the files in the pool, and the holds that keep it from filling up
 *
 * It trusts the UID that the kernel reports for a caller, and nothing else. Verbs take IDs and numbers, never
 * paths or command lines. It parses nothing that a guest or a VMM wrote.
 *
 * It keeps no state that a restart could lose. A "machine" is a directory in the pool and, while it has a VM,
 * a cgroup whose only process is the VMM. The VMM holds the namespaces, the tap and the jail's mounts, and
 * its gateway and its write guard exit when it does. So everything goes away with the VMM, even if this
 * daemon is not running at the time. */
#pragma once

#include "lib/agent/protocol.h"
#include "lib/base/fault.h"
#include "lib/base/json.h"
#include "lib/base/uuid_index.h"
#include "lib/host/room.h"
#include "lib/task/wait_list.h"

/* The state of pool/holds.c, as of its last check of the pool. */
typedef struct Holds {
        Room room;
        bool is_low;
        json_t *records;  /* For each machine, what it has written and since when it is held. */
        json_t *crowding; /* Its keys are the machines whose organization has too much of the pool. */
        int64_t revision; /* Rises when the pool becomes low or recovers, and with each hold and release. */
        LIST_HEAD(, Claim) claims;
        WaitQueue changes; /* Woken after each check, and when a claim ends. */
        Task *task;
} Holds;

typedef struct Launchers Launchers;

typedef struct Host {
        int pool, cgroups, own_network, node_network, inotify;
        bool has_controllers, has_io_controller;
        WaitList locks;                       /* Verbs on the same machine, snapshot or volume take turns. */
        WaitQueue jail_events;                /* Woken when a file appears in a watched jail. */
        json_t *uid_of_machine, *uids_in_use; /* See isolation/uid.c. */
        LIST_HEAD(, Tproxy) tproxies;
        UuidIndex tproxy_of_machine;
        Holds holds;
        Launchers *launchers;
} Host;

/* A snapshot fixes a VM's devices for good. So a VM has either no volume slots or all of them, of which some
 * may be empty. */
typedef struct Slots {
        size_t count;
        struct {
                Uuid volume; /* Empty in an empty slot. */
                int64_t size_mib;
                bool is_copy; /* The machine has a copy of the volume, and cannot change the volume itself. */
                bool is_scratch; /* No volume, but a file system that goes with the machine. */
        } all[VOLUMES_MAX];
} Slots;

/* How fast a VMM may write to each of the pool's disks. Zero is no limit. */
typedef struct WriteLimits {
        int64_t mibps, iops;
} WriteLimits;

typedef struct LaunchSpec {
        Uuid machine;
        bool firecracker, emulated;
        const char *kit;
        const char *snapshot; /* The snapshot to restore, or NULL for a cold boot. */
        Uuid base;            /* If not empty, a snapshot whose memory that one may share. */
        const char *template; /* The template for a machine that has no disk yet, or NULL. */
        Uuid image;           /* If not empty, the snapshot that replaces that template. */
        Slots slots;
        int64_t vcpu, memory_mib, disk_mib;
        WriteLimits write_limits;
        bool for_base; /* The VM will be saved as a base snapshot. */

        bool is_background; /* No client waits for the VM, so it gets only spare CPU time. */

        /* The launch fills these in. */
        uid_t uid;
        int overlay; /* With a base, a file in memory for the plan of vmm/overlay.h. */
        bool has_vmstate, has_memory_file, shares_base;
} LaunchSpec;
