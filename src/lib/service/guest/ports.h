/* ports.h: which of a guest's ports can be reached from outside, and by whom. */
#pragma once

#include "lib/service/sandbox/sandboxes.h"

#define ENVD_PORT 49983        /* E2B's agent, which space-api stands in for. */
#define INTERPRETER_PORT 49999 /* E2B's code interpreter, which runs in the guest. */

/* Fails unless a user's server can be on that port. */
int port_check(Caller *caller, int64_t port);

/* Rows of port_exposures, by port. One that is open and private has the caller's "token". */
int ports_list(Caller *caller, const Uuid *sandbox, json_t **rows);

typedef struct PortChange {
        int64_t port;
        bool opens, is_public;
        bool keeps_host; /* The guest's server is sent the client's Host, and not localhost. */
} PortChange;

/* Gives the port's row as ports_list() would. Closing a port ends its tokens. */
int port_change(Caller *caller, const Uuid *sandbox, PortChange change, json_t **row);

typedef enum Exposure {
        PORT_CLOSED,
        PORT_PRIVATE,
        PORT_PUBLIC_FOR_CONTEXTS, /* The interpreter's: anyone may manage its contexts, but not run code. */
        PORT_PUBLIC,
} Exposure;

/* The tokens that a request to a port has brought. Each may be NULL. */
typedef struct PortCredentials {
        const char *access_token;
        const char *tokens[3]; /* Of any other kind, from the several places where clients put one. */
} PortCredentials;

/* What decides a request to a port. */
typedef struct PortAccess {
        json_t *row;
        Uuid organization;
        Uuid root_owner; /* The root key of the bounded key that made the sandbox, if one did. */
        Exposure exposure;
        const char *token;   /* The one among the credentials that opens the port, if any. token_admit() takes
                                the row. */
        bool was_set;        /* The port was opened or closed by name. */
        bool keeps_host;     /* If so, as in PortChange. */
        json_t *e2b_network; /* The sandbox's. */
        int64_t memory_mib;
} PortAccess;

void port_access_done(PortAccess *access);

/* For a request that has no organization yet. Returns 1, or 0 if there is no such sandbox. */
int port_access_load(Service *service, const Uuid *sandbox, int port, const PortCredentials *credentials,
                     PortAccess *access);
