/* store.h: the rules about rows that space-api and space-worker both follow.
 * A transaction that locks both a sandbox and its node takes the sandbox first. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/uuid.h"
#include "lib/db/db.h"

#define DEFAULT_VCPU 1
#define DEFAULT_MEMORY_MIB 512
#define DEFAULT_DISK_MIB 4096
#define DEFAULT_PROCESSES_PER_MIB 2
#define PROCESSES_MAX 4194304 /* The kernel's own limit. */

typedef struct Shape {
        int64_t vcpu, memory_mib, disk_mib;
} Shape;

static inline int64_t default_max_processes(Shape shape) {
        return MIN(shape.memory_mib * DEFAULT_PROCESSES_PER_MIB, PROCESSES_MAX);
}

/* From a row of sandboxes, snapshots or nodes. */
Shape shape_of(const json_t *row);

/* What a request gets: the template's manifest gives the defaults, and the least disk. */
Shape shape_wanted(const json_t *resources, const json_t *manifest);
json_t *shape_to_json(Shape shape);

/* In CPUs. An update changes it at once, while the VM keeps the vCPUs that it booted with. */
int64_t cpu_quota_of(const json_t *sandbox);

/* A sandbox or a volume that wants room. */
typedef struct Holder {
        const char *node, *organization, *id;
        bool is_new_sandbox;
        bool is_hidden; /* A build's sandbox, or a volume's. */
} Holder;

/* Of a row of sandboxes, or a spec for one. */
bool sandbox_is_hidden(const json_t *sandbox);

Holder holder_of(const json_t *sandbox);

/* Locks the node until the transaction ends, and fails unless the shape fits its organization's quotas, and
 * beside all that the node has promised to others. */
int admit(Db *db, Holder holder, Shape shape, Fault *fault);

/* Without the quotas, for what only changes its node. */
int admit_to_node(Db *db, Holder holder, Shape shape, Fault *fault);

/* As admit(), for a locked row of sandboxes that is to be woken or started. One that is in memory has its
 * room. In a rack it may get another node. */
int admit_to_memory(Db *db, const json_t *sandbox, Fault *fault);

/* Adds to the end of the sandbox's queue. The transaction must hold the sandbox's row lock. Returns 0 if
 * there is an operation with that ID already. The group may be NULL. */
int operation_enqueue_in(Db *db, const Uuid *group, const Uuid *id, const json_t *sandbox, const char *verb,
                         const char *reason, const json_t *input);
#define operation_enqueue(db, ...) operation_enqueue_in((db), NULL, __VA_ARGS__)

/* A column for a query on sandboxes: the verbs of its unfinished operations, in order. A statement that had
 * to wait for a row lock may see it stale, so read it after the lock is taken. */
#define PENDING_VERBS                                                                                        \
        "(SELECT coalesce(jsonb_agg(verb ORDER BY position), '[]') FROM operations "                         \
        " WHERE sandbox_id = sandboxes.id AND completed_at IS NULL) AS pending"
