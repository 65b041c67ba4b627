/* worker.h: the state of space-worker, which makes this node's sandboxes match what the database asks.
 *
 *   operations/  runs each sandbox's queue of operations. Start with runner.c, then execute.c.
 *   vmm/         drives a VM, through space-hostd and Firecracker or QEMU.
 *   guest/       talks to the agent inside a VM.
 *   snapshots/   saves VMs, and builds the base snapshots that creates restore.
 *   warm/        keeps spare VMs ready for creates.
 *   node/        registers the node, chooses its driver, and serves the node's own units.
 *   rack/        copies snapshots to and from the object store, and drains the node.
 *   storage/     measures what each organization keeps in the pool and in the database.
 *   account/     reports the node's uptime for usage, and winds suspended organizations down.
 *   cleanup/     removes what is unused or has expired.
 *
 * Trusts: the database, space-hostd and space-egress; neither a VMM nor a guest.
 * Invariant: before a step does anything to a VM, the sandbox's row names a passing state, and each step can
 * be run again from that state. So the worker may be killed at any point, and takes up where it was. */
#pragma once

#include "lib/base/uuid_index.h"
#include "lib/ipc/ipc.h"
#include "lib/model/operation.h"
#include "lib/task/semaphore.h"
#include "lib/task/wait_list.h"
#include "worker/recurring_task.h"
#include "worker/vmm/driver.h"
#include "worker/warm/demand.h"

/* See node/shutdown.c. */
typedef struct Shutdown {
        Semaphore turns;      /* Limits how many sandboxes are being suspended for it at a time. */
        usec_t progressed_at; /* When one of them last ended, or any save was seen to go on. */
        bool is_draining;
        int result;
} Shutdown;

typedef struct Worker {
        Db *db;
        Uuid node;
        usec_t guest_timeout;
        DiskLimits disk_limits; /* Of each sandbox. */
        int64_t disks;          /* The number of disks under the pool. */

        const Driver *driver;   /* For cold boots. NULL until it is chosen. */
        char boot_failure[512]; /* Why the driver cannot boot a guest; empty if it can. */
        char kit[65];           /* The digest of this release's kernel, initramfs and Firecracker. */
        char cpu[128];          /* The CPU's model. Saved memory may not run on another. */
        json_t *cpu_features;   /* The names of its instruction sets. Saved memory needs all that it had. */
        char trust_id[65];      /* Names the CA files that guests get. Empty until they are first needed. */
        json_t *templates;      /* The stock templates' manifests, each with its name and digest. */
        json_t *pool;           /* space-hostd's last reply to WatchPool. NULL until the first. */

        UuidIndex runners;
        WaitQueue progress;   /* Woken when the driver is chosen, and when a drain ends. */
        Semaphore slots;      /* Limits how many VMs are started at a time, by the CPUs. */
        Semaphore save_slots; /* Limits how many are saved at a time, by the disks. */
        WaitList base_locks;  /* Lets one task at a time build a given base snapshot. */

        Shutdown shutdown;

        Task *idle_task;
        usec_t idle_check_at; /* When that task next looks for idle sandboxes, on the wall clock. */

        LIST_HEAD(, Spare) spares;
        Demands demands;
        Task *refill_task;
        usec_t refill_at; /* When that task next counts the spares, on the monotonic clock. */

        RecurringTask garbage_collector, import_evictor, daemon_starter;
        RecurringTask pool_meter, record_keeper, crowding_check;

        /* Only a node of a rack uses the rest. */
        int64_t epoch;       /* The rack's, when this worker started. */
        WaitList pool_locks; /* See rack/parcel.h. */
        RecurringTask uploader, rack_upkeep, drain;
} Worker;

static inline bool pool_is_low(const Worker *worker) {
        return field_bool(worker->pool, "is_low");
}

/* Both consume the parameters, and wait out a restart of the daemon that they call. */
static inline int host_call(const char *method, json_t *parameters, IpcReply *reply, Fault *fault) {
        return ipc_call(HOSTD_ADDRESS, method, parameters, after(15 * MINUTE), reply, fault);
}

static inline int egress_call(const char *method, json_t *parameters, IpcReply *reply, Fault *fault) {
        return ipc_call(EGRESS_ADDRESS, method, parameters, after(5 * MINUTE), reply, fault);
}
