/* rack.h: the operator's settings for a rack as a whole. Each function fails on a node that stands alone. */
#pragma once

#include "lib/service/service.h"

int rack_require(Caller *caller);

/* Gives the rack's row: where its database is (primary_node, standby_node, standby_state, or the "hosts" of
 * the operator's own), its object "store" with its size and the state of its scrub, its schedule of "backups"
 * with the outcome of the last, and the "kept_backups". Added to it are its "nodes", as rack_nodes_list()
 * gives them, and the certificate of its "ca". */
int rack_describe(Caller *caller, json_t **ret);

/* Takes the url of an S3-compatible store, and perhaps its region and ca. The login is an access_key with its
 * secret_key and perhaps a session_token, or else each node's own AWS identity. The store is tested first,
 * and must hold the snapshots that the rack has uploaded so far. */
int rack_set_object_store(Caller *caller, const json_t *settings);

/* Makes all that is in the store due for the scrub. */
int rack_scrub_store(Caller *caller);

typedef struct BackupSchedule {
        usec_t interval;
        int64_t keep; /* How many backups to keep, or 0 for the default. */
        const char *passphrase;
} BackupSchedule;

/* Has the database and the keys backed up to the object store. The backups outlast the schedule. */
int rack_schedule_backups(Caller *caller, const BackupSchedule *schedule);
int rack_cancel_backups(Caller *caller);

/* Returns 1 and the node that must run a job on the database, or 0 if the database is the operator's own. It
 * fails if the job's parameters have a "ca" that is no certificate. */
int rack_place_database_job(Caller *caller, const json_t *parameters, Uuid *ret_node);

/* Counts a request to join, which has shown nothing yet. On a node that stands alone it fails as for a wrong
 * token, so that a stranger does not learn whether there is a rack. */
int rack_count_join(Caller *caller);
