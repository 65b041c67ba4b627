/* login.h: the node and the token that 'spacectl login' has stored. */
#pragma once

#include "lib/base/json.h"

/* Borrowed: url, token, and perhaps ca_file and expires_at. NULL if there is none. */
const json_t *login_stored(void);

/* Both report their failures. */
int login_store(const json_t *login);
int login_forget(void);

/* SPACE_CA_FILE, or else the login's; or NULL. */
const char *login_ca_file(void);
