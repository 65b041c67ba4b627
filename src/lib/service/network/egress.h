/* egress.h: calls to space-egress, which holds the key for secrets and configures the sandboxes' gateways. */
#pragma once

#include "lib/ipc/ipc.h"
#include "lib/service/service.h"

/* Consumes the parameters. */
int egress_call(Caller *caller, const char *method, json_t *parameters, IpcReply *reply);

/* Asks space-egress for the key that seals the tokens of sandboxes, ports, volumes and uploads. The key is
 * the same on every node of a rack and after a restore, and is not in the database. */
int egress_token_key(Caller *caller, uint8_t ret[32]);

/* Appends a secret of the caller's organization, sealed so that only space-egress can open it, and only for
 * that owner: a credential's ID, or a PROXY_OWNER(). */
int egress_seal(Caller *caller, const char *owner, const char *secret, Buffer *out);

/* Call this after committing a change. It returns once the gateways of that organization, or with NULL those
 * of all organizations, enforce the change on every node. */
int egress_enforce(Caller *caller, const char *organization);
