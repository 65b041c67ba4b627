/* appliance.h: calling the method of space-admin that is named as the call's operation. Both consume the
 * parameters. */
#pragma once

#include "api/native/call.h"
#include "lib/ipc/ipc.h"

/* On the node that the Space-Node header names, or else on this one. */
int call_admin(Call *call, json_t *parameters, IpcReply *reply);

/* NULL is this node. */
int call_admin_of(Call *call, const char *node, json_t *parameters, IpcReply *reply);
