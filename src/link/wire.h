/* wire.h: the few messages of PostgreSQL's protocol that space-link reads or writes to open a session. */
#pragma once

#include "lib/base/buffer.h"

#define STARTUP_SIZE_MAX 10000 /* As in PostgreSQL. */

/* A client's first packet. It points into the bytes that it was parsed from. */
typedef struct Startup {
        const char *bytes;
        size_t size;
        bool is_cancel; /* It asks to cancel another session's statement, and has no parameters. */
        const char *user, *database;
} Startup;

uint32_t wire_number(const char *bytes);

/* The bytes are those after the length. */
int startup_parse(const char *bytes, size_t size, Startup *ret);

/* Appends the whole packet, with this user and this database in place of its own. */
int startup_format(const Startup *startup, const char *user, const char *database, Buffer *out);

/* Appends a message: its type unless that is zero, its length and its body. */
int wire_append(Buffer *out, char type, const void *body, size_t size);

/* Appends an ErrorResponse that ends the session. */
int wire_append_refusal(Buffer *out, const char *message);

/* The primary message in the body of an ErrorResponse, which a NUL must follow. */
const char *wire_error_message(const char *body, size_t size);
