/* credentials.h: what both APIs do with a secret as it arrives, and when a policy binds it to a host. */
#pragma once

#include "lib/service/network/egress.h"

#define CREDENTIALS_MAX 10000
#define CREDENTIAL_HOSTS_KIB 16 /* The size of one credential's hosts, as JSON. */

/* Checks it, and appends it sealed for that credential. With no secret the buffer stays empty. */
int credential_seal(Caller *caller, const char *id, const char *secret, Buffer *out);

/* Appends it sealed for a sandbox's proxy at that address. */
int proxy_password_seal(Caller *caller, const char *host, uint16_t port, const char *password, Buffer *out);

/* Makes sure that each credential which the policy binds has the hosts that it is bound to. A host that is
 * missing is added if may_add_hosts is set, and is otherwise a fault that names the secret and the host. */
int credentials_bind(Caller *caller, const json_t *policy, bool may_add_hosts);
