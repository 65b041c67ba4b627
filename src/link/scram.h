/* scram.h: the client's side of SCRAM-SHA-256 (RFC 5802 and RFC 7677), by which space-link logs in for a
 * daemon. libpq cannot do that on a connection that another program then takes over.
 *
 * There is no channel binding, since the server's certificate and name have been verified. Passwords must be
 * ASCII, which SASLprep leaves as it is. */
#pragma once

#include "lib/base/buffer.h"

#define SCRAM_MECHANISM "SCRAM-SHA-256"

/* Set the first two, and leave the rest zero. */
typedef struct Scram {
        const char *password, *nonce;
        Buffer transcript; /* The AuthMessage so far. */
        Buffer expected;   /* The last message of a server that knows the password's verifier. */
} Scram;

void scram_done(Scram *scram);

/* These two append the client's messages to out. PostgreSQL ignores the user here. */
int scram_begin(Scram *scram, const char *user, Buffer *out);
int scram_answer(Scram *scram, const char *challenge, Buffer *out);

bool scram_verify(const Scram *scram, const char *last_message);
