/* principal.h: who a request acts as, whether it showed a key, a sign-in or a token. */
#pragma once

#include "lib/base/uuid.h"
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
} Principal;
