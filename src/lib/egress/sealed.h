/* sealed.h: the secrets other than credentials that the database holds, as fields of JSON objects.
 *
 * Sealing the field NAME replaces it with "sealed_NAME", and opening does the reverse. Any daemon can seal,
 * but only space-egress has the key, and it opens each kind of secret only for the daemons that need that
 * kind. A sealed value opens only as the kind, and for the owner, that it was sealed for.
 *
 * While an older release may still have to read the database, nothing is sealed: see setup/seal.c. So every
 * reader takes both forms, and opening a field that is not sealed does nothing. */
#pragma once

#include "lib/base/fault.h"
#include "lib/db/db.h"
#include "lib/egress/seal.h"

typedef struct Sealer {
        char public_key[48]; /* Empty while values must stay in the clear. */
} Sealer;

/* It waits for space-egress, so call it outside a transaction. */
int sealer_load(Db *db, Sealer *ret, Fault *fault);

/* The same for a value that no such release reads, and that is therefore always sealed. */
int sealer_load_key(Sealer *ret, Fault *fault);

/* Does nothing if the object has no such field. */
int field_seal(const Sealer *sealer, SecretKind kind, const char *owner, json_t *object, const char *name);

/* Asks space-egress to open it. field_open_with() is for those who have the key. */
int field_open(SecretKind kind, const char *owner, json_t *object, const char *name, Fault *fault);

/* Takes an object with an E2B sandbox's e2b_network and network_policy. It seals the rules as they are shown,
 * and replaces each literal part of a header's value with its index in the policy's sealed "literals". */
int e2b_rules_seal(const Sealer *sealer, const char *organization, json_t *sandbox);

/* Takes a build's recipe, and seals its login's password and its secrets. */
int recipe_seal(const Sealer *sealer, const char *organization, json_t *recipe);

/* Takes an object with a webhook's url and secret. */
int webhook_seal(const Sealer *sealer, const char *organization, json_t *webhook);

/* Takes the "proxy" of the node's egress settings. A URL with a login is sealed, and a copy with the login
 * hidden stays in the clear. */
int proxy_url_seal(const Sealer *sealer, json_t *proxy);

#define HIDDEN_LOGIN "***"

/* The URL with HIDDEN_LOGIN in the place of its login, if it has one. */
json_t *proxy_url_hide_login(const char *url);
