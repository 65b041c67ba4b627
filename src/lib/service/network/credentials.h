/* credentials.h: credentials, which E2B calls secrets. A gateway puts a credential's secret into a sandbox's
 * requests to the credential's hosts, so the sandbox never sees it. The secret is sealed as it arrives, and
 * nothing here can open it again.
 *
 * A credential that is deleted loses its secret and keeps its row, which holds on to its request ID. */
#pragma once

#include "lib/service/page.h"

/* A member that is NULL is left as it is, or gets its default in a new credential. */
typedef struct CredentialFields {
        const char *secret;
        json_t *hosts;            /* Domains and wildcards. They are normalized in place. */
        const json_t *rate_limit; /* So many "requests" "per" duration. An empty object is no limit. */
        const json_t *metadata;
} CredentialFields;

typedef struct NewCredential {
        /* Stored with the credential. It has the "provider", may have a "name", and never has the secret. If
         * it has a "request_id", an equal request with an equal secret gives the same credential again. */
        const json_t *request;
        CredentialFields fields;
        bool has_random_placeholder; /* See placeholders.h. */
} NewCredential;

/* Fails with FAULT_CONFLICT if the name or the request ID is taken, and with FAULT_PRECONDITION if the
 * organization has CREDENTIALS_MAX. With a "secret_arn" in the request, it waits a while for the first fetch:
 * see aws_secrets.h. */
#define CREDENTIALS_MAX 10000
int credential_create(Caller *caller, const NewCredential *credential, json_t **row);

int credential_load(Caller *caller, const Uuid *id, json_t **row);

/* Finds a credential that has a name: by that name, as given or in lower case, or by the 32 hex digits of its
 * ID, which may be NULL. Returns 1, or 0 if there is none. */
int credential_find_named(Caller *caller, const char *name, const char *compact_id, json_t **row);

/* Both are BY_ID. The second leaves out credentials that have no name. */
int credentials_list(Caller *caller, const PageRequest *request, PageRows *ret);
int credentials_list_named(Caller *caller, const PageRequest *request, PageRows *ret);

/* Returns once the gateways have the change. */
int credential_update(Caller *caller, const Uuid *id, const CredentialFields *fields, json_t **row);

/* If a sandbox's network policy uses the credential, this returns -EBUSY and that sandbox's ID. */
int credential_delete(Caller *caller, const Uuid *id, Uuid *ret_sandbox);

/* Deletes a credential even if it is in use. From its return on, requests that need the secret are refused.
 */
int credential_revoke(Caller *caller, const Uuid *id);
