/* password.h: passwords, hashed with libcrypt's preferred method. One is hashed at a time, on a thread. */
#pragma once

#include <crypt.h>

#include "lib/service/service.h"

typedef struct PasswordHash {
        char text[CRYPT_OUTPUT_SIZE];
} PasswordHash;

int password_hash(Caller *caller, const char *password, PasswordHash *ret);

/* Returns 1 if it matches. With no hash it takes as long, and returns 0. After a few misses for one account,
 * known or not, the caller's address is refused for that account for a while. Wider limits hold back an
 * address that tries many accounts, and many addresses that try one. */
int password_check(Caller *caller, const char *account, const char *password, const char *hash);
