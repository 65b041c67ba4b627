/* admission.h: whether a node's capacity and an organization's quotas have room for a sandbox or a volume.
 * Each function runs in a transaction. One that locks both a sandbox and its node takes the sandbox first. */
#pragma once

#include "lib/base/fault.h"
#include "lib/model/sandbox.h"

/* The sandbox or the volume that wants room. What it has already does not count against it. */
typedef struct Consumer {
        const char *node, *organization, *id;
        bool is_new_sandbox;
        bool is_hidden;     /* See kind_is_hidden(). */
        bool had_its_share; /* It was admitted before, so it need not leave room for others now. */
} Consumer;

Consumer sandbox_as_consumer(const Sandbox *sandbox);

/* Locks the node until the transaction ends, and fails unless the shape fits both the organization's quotas
 * and the capacity that the node has not promised to others. */
int admit(Db *db, Consumer consumer, Shape shape, Fault *fault);

/* For what an organization stores beside disks and volumes, which no node promises room for. The node is NULL
 * outside a rack. In a transaction, a quota stays locked until its end. */
int admit_storage(Db *db, const char *organization, const char *node, int64_t mib, Fault *fault);

/* Nobody knows what a capture will hold until it is made, so it is admitted if any of the quota is left. */
static inline int admit_capture(Db *db, const Sandbox *sandbox, Fault *fault) {
        return admit_storage(db, sandbox->organization.text, sandbox->node.text, 1, fault);
}

/* Whether an organization with no quota for a resource leaves the others too little of it: it may have seven
 * times what is left. One with less than a quarter is not the reason that the node is full, and is left
 * alone. */
static inline bool is_crowding(int64_t held, int64_t total, int64_t left) {
        return held > total / 4 && held > 7 * left;
}

/* Without the quotas, for a sandbox that only changes its node. */
int admit_to_node(Db *db, Consumer consumer, Shape shape, Fault *fault);

/* As admit(), for a locked sandbox that is to be woken or started. One that is in memory has its room
 * already. In a rack, this may give the sandbox another node. */
int admit_wake(Db *db, const Sandbox *sandbox, Fault *fault);

/* As admit_wake(), for a sandbox that ran until its node shut down or was lost. */
int admit_return(Db *db, const Sandbox *sandbox, Fault *fault);
