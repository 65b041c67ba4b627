/* principal.h: who a request acts as, whether it showed a key, a sign-in or a token. */
#pragma once

#include "lib/base/uuid.h"
#include "lib/db/db.h"
#include "lib/service/access/rate.h"
#include "lib/service/access/scopes.h"

typedef struct Principal {
        Uuid organization;
        Uuid key;       /* The key that the request sent, or the key that obtained its token. */
        char token[80]; /* Names the token that the request sent, if any, as credential_is_live() takes it. */
        char key_name[257]; /* Or the address of the user who signed in. */
        Scopes scopes;
        Rate rate; /* Zero if there is no limit. */
        bool is_admin;

        /* The key has bounds (see bounds.h), and sees only the sandboxes that it owns. A token never has
         * this set: it opens one object, which its key could see. */
        bool is_bounded;
        bool keeps_ports_private; /* Its bounds allow no public port. */

        /* For a bounded key and for its tokens: the oldest key of its lineage, whose allowances in the
         * activity record it uses. Otherwise it is empty. */
        Uuid root_key;
} Principal;

/* The fault for a key or a sign-in of a suspended organization. */
int refuse_suspended(Fault *fault);

/* Takes a row of key_find(). Fails with a fault if the key has expired or its organization is suspended, and
 * with -EBADMSG if the row is not as it should be. */
int principal_decode(const json_t *row, Principal *ret, Fault *fault);

/* Takes the "key_id" and the "root_key_id" of the key that obtained a token from that token's row. */
void principal_take_key(Principal *principal, const json_t *row);

/* Looks up an API key, or the token of a sign-in. */
int principal_of_key(Db *db, const char *key, Principal *ret, Fault *fault);
