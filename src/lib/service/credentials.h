/* credentials.h: what both APIs do with a secret as it arrives. */
#pragma once

#include "lib/service/egress.h"

#define CREDENTIALS_MAX 10000

/* Checks it, and appends it sealed for that credential. With no secret the buffer stays empty. */
int credential_seal(Caller *caller, const char *id, const char *secret, Buffer *out);

/* Appends it sealed for a sandbox's proxy at that address. */
int proxy_password_seal(Caller *caller, const char *host, uint16_t port, const char *password, Buffer *out);
