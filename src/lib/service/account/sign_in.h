/* sign_in.h: what users do for themselves: signing in and out, and changing their password. The token of a
 * sign-in is an API key that expires and belongs to a user. */
#pragma once

#include "lib/service/service.h"

/* Gives the user with that address, or NULL; and the row of a new token, with the token itself in "key", or
 * NULL if the address or the password is wrong. Both ways of being wrong take the same time. If there is such
 * a user, the caller's principal is named after them, so that the attempt can be recorded. */
int sign_in(Caller *caller, const char *address, const char *password, json_t **user, json_t **token);

/* The user whose token the caller has sent. It fails for a caller with an API key. */
int sign_in_load_user(Caller *caller, json_t **user);

/* Takes the row that sign_in_load_user() gave, and replaces it. The user's other sign-ins end. */
int sign_in_change_password(Caller *caller, const char *current, const char *wanted, json_t **user);

int sign_out(Caller *caller);
