/* egress.h: the state of space-egress, which keeps the interception CA and the key that opens secrets. It
 * tells each gateway what its sandbox may do, counts the uses of credentials, and stores what the gateways
 * report. It also keeps the secrets from AWS fresh, which space-secrets fetches for it.
 *
 * Trusts: the database, and space-hostd's word on whose gateway a UID is. No gateway: each gets only what
 * belongs to its own sandbox, and writes only to that sandbox's log. It has no network. */
#pragma once

#include "lib/db/db.h"
#include "lib/egress/seal.h"
#include "lib/ipc/ipc.h"
#include "lib/pki/pair.h"
#include "lib/task/task.h"

#define EGRESS_STATE "/var/lib/space/egress"
#define CA_FILE EGRESS_STATE "/interception-ca.pem"
#define TRUST_FILE EGRESS_STATE "/guest-trust.json"

/* space-hostd draws UIDs at random, so they fill a hash table evenly as they are. */
#define UID_BUCKETS 1024

typedef struct Egress {
        Db *db;
        Pair ca;
        EVP_PKEY *sealing_key;

        LIST_HEAD(, Gateway) gateways;
        LIST_HEAD(, Gateway) gateways_by_uid[UID_BUCKETS];
        WaitQueue progress; /* Woken when a gateway acknowledges a config, or goes. */
        int64_t serial;     /* Rises with each change. */
        int64_t records_since_trim;

        WaitQueue refreshers;
        int64_t refresher_pokes;
} Egress;
