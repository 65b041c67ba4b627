/* references.h: the profiles and credentials that a network policy refers to. Whatever stores a policy calls
 * one of these functions first, in the same transaction. */
#pragma once

#include "lib/service/service.h"

/* For a policy that the caller's request gave. It fails unless the policy's profiles and credentials exist,
 * and locks them against deletion until the transaction ends. The policy may be NULL. name is the field that
 * held it, for messages.
 *
 * If the policy binds a credential to a host that is not among the credential's hosts, a caller who may bind
 * secrets thereby adds the host, and any other caller is refused. */
int network_policy_hold_references(Caller *caller, const json_t *policy, const char *name);

/* The same for a policy that a sandbox takes from its parent or its template. This adds no host, whoever the
 * caller is. Otherwise a fork would silently give back a host that was taken from a credential. */
int network_policy_hold_inherited(Caller *caller, const json_t *policy);

/* Without that, profiles are all that a policy can refer to. */
bool network_policy_binds_credentials(const json_t *policy);
