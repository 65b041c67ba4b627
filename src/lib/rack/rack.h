/* rack.h: what the daemons know of the rack, and how they reach its other nodes: through space-link. */
#pragma once

#include "lib/base/paths.h"
#include "lib/ipc/ipc.h"
#include "lib/rack/endpoint.h"

#define DATABASE_NAME "space"
#define DATABASE_OWNER "space-owner"

/* The role of one of the local users in DATABASE_ROLES. On a server that takes passwords, "postgres" is the
 * operator's, and the rack's tables belong to a role that is no superuser. */
static inline const char *database_role(const char *user, bool by_password) {
        return by_password && streq(user, "postgres") ? DATABASE_OWNER : user;
}

/* This node's ID, or NULL if it stands alone. The daemons are restarted when that changes. */
const char *rack_own_node(void);

/* False for NULL, which is the node of a blob that was stored while this node stood alone. */
bool rack_is_remote(const char *node);

/* Returns a socket that is connected to a service on another node. Consumes the request, whose forms
 * src/link/peer.h lists. */
int rack_dial(const char *node, json_t *request, usec_t deadline, Fault *fault);

/* As ipc_call_once(), to a daemon of another node. It passes no descriptors. */
int rack_call(const char *node, const char *method, json_t *parameters, usec_t deadline, IpcReply *reply,
              Fault *fault);
