/* rack.h: what the daemons know of the rack, and how they reach its other nodes: through space-link. */
#pragma once

#include "lib/ipc/ipc.h"
#include "lib/base/paths.h"
#include "lib/rack/endpoint.h"

/* This node's ID, or NULL if it stands alone. The daemons are restarted when that changes. */
const char *rack_own_node(void);

/* False for NULL, which is what rows from before the rack have. */
bool rack_is_remote(const char *node);

/* A connected socket that leads to something on another node. Consumes the request, which has "service" and
 * what that takes. */
int rack_dial(const char *node, json_t *request, usec_t deadline, Fault *fault);

/* As ipc_call_once(), to a daemon of another node. It passes no descriptors. */
int rack_call(const char *node, const char *method, json_t *parameters, usec_t deadline, IpcReply *reply,
              Fault *fault);
