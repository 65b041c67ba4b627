/* worker.h: the state of space-worker, which makes this node's sandboxes match what the database asks.
 *
 * Trusts: the database, space-hostd and space-egress; neither a VMM nor a guest.
 * Invariant: before a step does anything to a VM, the sandbox's row names a passing state, and each step can
 * be run again from that state. So the worker may be killed at any point, and takes up where it was. */
#pragma once

#include "lib/ipc/ipc.h"
#include "lib/model/store.h"
#include "lib/task/semaphore.h"
#include "lib/task/wait_list.h"
#include "worker/recurring_task.h"

typedef struct Driver Driver;

typedef struct Worker {
        Db *db;
        Uuid node;
        usec_t guest_timeout;

        const Driver *driver; /* For cold boots. NULL until it is chosen. */
        char trouble[512];    /* Why it cannot boot a guest; empty if it can. */
        char kit[65];         /* The digest of the shipped kernel, initramfs and Firecracker. */
        char cpu[128];        /* Saved memory may not run on another model. */
        char trust_id[65];    /* Of the files that guests get from space-egress. Empty until first needed. */
        json_t *templates;    /* The shipped manifests, each with its name and digest. */

        json_t *pool; /* space-hostd's last reply to WatchPool. NULL until the first. */

        LIST_HEAD(, Runner) runners;
        WaitList base_locks;
        WaitQueue progress; /* Woken when the driver is chosen, or a runner ends. */
        Semaphore slots;    /* For starting and saving VMs. */

        LIST_HEAD(, Spare) spares;
        Task *stock_task;
        usec_t restock_at;

        Chore garbage, helpers;

        int64_t epoch;       /* The rack's, when this worker started. */
        WaitList pool_locks; /* By name in the pool. */
        Chore uploads, tidying, drain;

        Task *idle_task;
        usec_t idle_check_at; /* When that task will next look, on the wall clock. */
} Worker;

static inline bool pool_is_low(const Worker *worker) {
        return field_bool(worker->pool, "is_low");
}

/* Consumes the parameters. It waits out a restart of space-hostd. */
static inline int host_call(const char *method, json_t *parameters, IpcReply *reply, Fault *fault) {
        return ipc_call(HOSTD_ADDRESS, method, parameters, after(15 * MINUTE), reply, fault);
}

static inline int egress_call(const char *method, json_t *parameters, IpcReply *reply, Fault *fault) {
        return ipc_call(EGRESS_ADDRESS, method, parameters, after(5 * MINUTE), reply, fault);
}
