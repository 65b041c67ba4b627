/* rack.h: what space-admin does for a rack: founding and joining one, and looking after its database. */
#pragma once

#include "admin/admin.h"
#include "lib/node/member.h"
#include "lib/settings/values.h"

#define POSTGRES_PROGRAM(name) "/usr/lib/postgresql/17/bin/" name

/* sql.c */

typedef enum Server {
        SERVER_OWN,  /* This node's own server, be it the primary or a standby. */
        SERVER_RACK, /* The one that the daemons use. */
} Server;

/* Runs a script as the database's owner. Consumes the arguments, which it reads as :'arguments'::jsonb. If it
 * prints anything, that must be one JSON value; ret may be NULL. */
int run_sql(Server server, const char *script, json_t *arguments, json_t **ret, Fault *fault);

/* Returns the row of the table `rack`, with is_primary and is_standby for this node. */
int rack_load(json_t **ret, Fault *fault);

/* found.c */
METHOD(method_init_rack);

/* The daemons and PostgreSQL take the change when they next start. */
int rack_found(const char *address, Fault *fault);

/* Chooses the node's address in the rack: `given`, or else `otherwise`, or else its first. It must be one of
 * the node's own. */
int rack_choose_address(const char *given, const char *otherwise, Address *ret, Fault *fault);

/* Brings the daemons and the firewall in line with RACK_FILE. Sandboxes run on. */
int rack_restart_services(Fault *fault);

/* admit.c */
METHOD(method_create_join_token);
METHOD(method_admit_node);

/* join.c */
METHOD(method_join_rack);
/* Joins the rack whose token was among the set-up's settings, and keeps trying for a while. */
int join_as_set_up(Fault *fault);

/* standby.c */
METHOD(method_keep_standby);
METHOD(method_retire_database);
int database_retire(Fault *fault);

/* promote.c */
METHOD(method_promote_standby);

/* provision.c */

/* Makes an operator's server ready for this node's start, in a rack that has never had a bundled one. The
 * request has hosts, ca, user and password. An empty server gets the roles, the database, its tables and the
 * row of `rack`. One that has this rack already needs no valid password, and only has the hosts and the CA
 * noted. One that has any other is refused. Many nodes may call this at once, and it needs only
 * RACK_CA_FILE. */
int database_prepare(const json_t *request, Fault *fault);

/* Only notes the hosts and the CA, and so needs no user. Returns 0 if the server does not answer, or does not
 * have this rack. */
int database_adopt(const json_t *request, Fault *fault);

/* export.c */
METHOD(method_move_database);
METHOD(method_check_database);

/* backup.c */
METHOD(method_back_up_rack);
int rack_back_up_if_due(Fault *fault);
