/* host.h: the state of space-hostd, the node's only root daemon.
 *
 * Trusts: the UID of its peer, and arguments only after verbs.c has checked them. It takes IDs and numbers,
 * never paths or command lines, and reads nothing that a guest or a VMM wrote.
 *
 * It keeps nothing that it could lose. A "machine" is a directory in the pool and, while it has a VM, a
 * cgroup whose one process is the VMM. The VMM holds the namespaces, the tap and the jail's mounts, and its
 * gateway and its write guard end with it, so they all go when it does, whoever else has died meanwhile. */
#pragma once

#include "lib/agent/protocol.h"
#include "lib/base/fault.h"
#include "lib/base/json.h"
#include "lib/base/uuid.h"
#include "lib/host/room.h"
#include "lib/task/wait_list.h"

/* The state of holds.c, as of its last look at the pool. */
typedef struct Holds {
        Room room;
        bool is_low;
        json_t *records;  /* By machine. */
        int64_t revision; /* Rises when the pool becomes low or recovers, and with each hold and release. */
        LIST_HEAD(, Claim) claims;
        WaitQueue changes; /* Woken after each look, and when a claim ends. */
        Task *task;
} Holds;

typedef struct Host {
        int pool, cgroups, own_network, node_network, inotify;
        bool has_controllers;
        WaitList locks;        /* By machine, snapshot or digest. */
        WaitQueue jail_events; /* Woken when a file appears in a watched jail. */
        LIST_HEAD(, Lease) leases;
        LIST_HEAD(, Tproxy) tproxies;
        Holds holds;
} Host;

/* A snapshot fixes a VM's devices, so it has either no slot for volumes or all of them, some perhaps empty.
 */
typedef struct Slots {
        size_t count;
        struct {
                Uuid volume; /* Empty in an empty slot. */
                int64_t size_mib;
                bool is_copy; /* The machine has a copy of the volume, and cannot change the volume itself. */
                bool is_scratch; /* No volume, but an empty file system that goes with the machine. */
        } all[VOLUMES_MAX];
} Slots;

typedef struct LaunchSpec {
        Uuid machine;
        bool firecracker, emulated;
        const char *kit;
        const char *snapshot; /* To restore; NULL for a cold boot. */
        const char *template; /* The first disk of a machine that has none. May be NULL. */
        Uuid image;           /* Or the snapshot that has that disk. May be empty. */
        Slots slots;
        int64_t vcpu, memory_mib, disk_mib;
        bool for_base; /* Its memory will be mapped by many clones. */

        bool is_background; /* Nobody waits for it. */

        /* Filled in during the launch. */
        uid_t uid;
        bool has_vmstate, has_memory_file;
} LaunchSpec;
