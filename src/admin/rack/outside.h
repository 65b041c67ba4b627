/* outside.h: the operator's own PostgreSQL, as space-admin reaches it without space-link, and sets it up.
 *
 * A target has the server's "hosts" and "ca", and "by_password" if the nodes log in that way. A request has
 * "user" and "password" too: the login of the operator's master role, which is no superuser. */
#pragma once

#include <libpq-fe.h>

#include "admin/rack/rack.h"
#include "lib/rack/rack.h"

DEFINE_CLEANUP(PGconn *, PQfinish)
#define auto_server auto_cleanup(PQfinishp)

/* outside.c */

/* Both connect to the first of the hosts that takes writes. The user is one of DATABASE_ROLES. */
int outside_connect(const json_t *target, const char *user, PGconn **ret, Fault *fault);
int outside_connect_master(const json_t *request, const char *database, PGconn **ret, Fault *fault);

/* Consumes the arguments, which a single statement reads as $1::jsonb. With NULL, the text may be a script.
 * With ret, it must give one JSON value, NULL or no row. */
int outside_query(PGconn *server, const char *text, json_t *arguments, json_t **ret, Fault *fault);

/* Runs a client of libpq's as the database's owner, on the server that the connection leads to. It gets the
 * connection string as its last argument. */
int outside_run(const json_t *target, const PGconn *server, const char *const *argv, Fault *fault);

/* provision.c */

/* Names the key from which the nodes derive their passwords, for rack.database_key_id. */
int database_key_id(Digest *ret, Fault *fault);

/* Gives the server the rack's roles and an empty database, or says why the rack cannot move there. The
 * request has no user if the nodes will log in with certificates. */
int provision_for_move(const json_t *request, Fault *fault);
