/* within_bounds.h: refuses a request that would take a sandbox past the bounds of its key.
 *
 * These checks give the caller a refusal that names the bound. The network, the secrets, the ports and the
 * lifetime do not depend on them: the gateway and the schema's triggers hold a sandbox to those at all times.
 * So what a sandbox merely inherits, from its template, its parent or a default, is cut to the bounds and is
 * not refused. */
#pragma once

#include "lib/service/access/stored_bounds.h"
#include "lib/service/sandbox/spec.h"

/* The key that is creating a sandbox. */
typedef struct Creator {
        json_t *row;
        const char *owner_keys; /* For that column. NULL if the key is not bounded. */
        Bounds bounds;
} Creator;

void creator_done(Creator *creator);
#define auto_creator auto_cleanup(creator_done)

/* Inside a transaction, which then keeps the caller's bounds and its count of sandboxes as they are. Fails
 * unless there is room for one more sandbox. */
int creator_lock(Caller *caller, Creator *creator);

/* The same from the cache, with no lock and no count. */
int creator_recall(Caller *caller, Creator *creator);

/* Checks what the caller asked for: a spec before its origin is resolved, or the changes of a fork. */
int creator_check_request(Caller *caller, const Creator *creator, const SandboxSpec *asked);

/* The reference may be NULL. */
int creator_check_template(Caller *caller, const Creator *creator, const char *reference);

/* Gives the shape of a resolved spec. The default size of a disk is lowered to its bound, and any other size
 * is checked. */
int creator_choose_shape(Caller *caller, const Creator *creator, SandboxSpec *spec, Shape *ret);

/* For a sandbox that exists. The changes are the input of an update. */
int sandbox_check_update(Caller *caller, const Sandbox *sandbox, const json_t *changes);
int sandbox_check_limit(Caller *caller, const Uuid *sandbox, BoundLimit limit, int64_t wanted);
int sandbox_check_public_port(Caller *caller, const Uuid *sandbox);
