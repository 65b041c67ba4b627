/* greeting.h: what a connection's first bytes say about where it is meant to go. */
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
        bool is_whole;             /* If not, more bytes may tell more. */
        char name[HOST_NAME_SIZE]; /* The SNI or the Host, if there is one and it is a name. */
        bool offers_h2, offers_h1;
} Greeting;

Greeting greeting_parse(const char *data, size_t size);

/* Frees what it keeps between calls. */
void greeting_unload(void);
