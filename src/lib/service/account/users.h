/* users.h: people who sign in with an email address and a password. The operator manages those of
 * every organization. */
#pragma once

#include "lib/service/page.h"

/* An address as it is stored and compared: in lower case. */
typedef struct Email {
        char text[512];
} Email;

Email email_normalize(const char *address);

typedef struct NewUser {
        Uuid organization;
        const char *email, *role, *password;
} NewUser;

int user_create(Caller *caller, const NewUser *user, json_t **row);

/* BY_ID. */
int users_list(Caller *caller, const PageRequest *request, PageRows *ret);

/* A role or a password of NULL stays as it is. This ends the user's sign-ins, except for the caller's own if
 * that still has the user's role. */
int user_update(Caller *caller, const Uuid *id, const char *role, const char *password, json_t **row);

int user_delete(Caller *caller, const Uuid *id);
