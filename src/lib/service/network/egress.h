/* egress.h: what a policy refers to, and calls to space-egress, apart from how a wire format spells them. */
#pragma once

#include "lib/ipc/ipc.h"
#include "lib/service/service.h"

/* Inside a transaction: fails unless the policy's profiles and credentials exist, and keeps them until it
 * ends. The policy may be NULL. name is its field.
 *
 * The caller's request gave the policy. If that binds a credential to a host that the credential lacks, a
 * caller with secrets:write thereby adds the host, and any other is refused. */
int network_policy_hold_references(Caller *caller, const json_t *policy, const char *name);

/* The same for a sandbox's policy that comes from its parent or its template. This adds no host, whoever the
 * caller is, or a fork would silently give back a host that was taken from a credential. */
int network_policy_hold_inherited(Caller *caller, const json_t *policy);

/* Consumes the parameters. */
int egress_call(Caller *caller, const char *method, json_t *parameters, IpcReply *reply);

/* Asks space-egress for the key that seals the tokens of sandboxes, ports, volumes and uploads. The key is
 * the same on every node of a rack and after a restore, and is not in the database. */
int egress_token_key(Caller *caller, uint8_t ret[32]);

/* After a commit: returns once the gateways of that organization, or with NULL of all, enforce it. */
int egress_enforce(Caller *caller, const char *organization);
