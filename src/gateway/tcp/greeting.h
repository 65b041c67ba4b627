/* greeting.h: the greeting is the first bytes that a guest sends on a connection. It may name a host. */
#pragma once

#include "lib/netpolicy/rules.h"

#define GREETING_SIZE_MAX (64 * KIB)

typedef enum GreetingKind {
        GREETING_NONE,
        GREETING_OTHER,
        GREETING_TLS,
        GREETING_HTTP,
} GreetingKind;

typedef struct Greeting {
        GreetingKind kind;
        bool is_whole;             /* If false, more bytes may tell more. */
        char name[HOST_NAME_SIZE]; /* The SNI or the Host, if there is one and it is a name. */
        bool offers_h2, offers_h1;
} Greeting;

Greeting greeting_parse(const char *data, size_t size);

/* Frees the OpenSSL context that the parser keeps between calls. */
void greeting_unload(void);
