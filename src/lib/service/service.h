/* service.h: what every part of the service layer shares: the process's state, and the caller.
 *
 * The service layer is all that a tenant or an operator can do, apart from how an API spells it. It has a
 * folder for each kind of resource, and it holds the transactions and the rules. It trusts nobody: every
 * query is scoped to the caller's organization, and for a bounded key to what that key owns or may use, so
 * another's resource looks like a missing one. For a sandbox it only writes down what is wanted, as an
 * operation, and leaves the doing to space-worker.
 *
 * A function that fails for a reason that the caller should hear fills in caller->fault and returns FAULTED.
 */
#pragma once

#include "lib/base/encoding.h"
#include "lib/base/fault.h"
#include "lib/base/text.h"
#include "lib/db/cache.h"
#include "lib/service/access/principal.h"
#include "lib/task/wait_list.h"

/* The one key in Service.capacity_waiters. */
#define FOR_CAPACITY "capacity"

/* Seals tokens. */
typedef struct TokenKey {
        uint8_t bytes[32];
        bool is_known;
} TokenKey;

/* All event loops of a process share this. */
typedef struct Service {
        Db *db;
        usec_t guest_timeout;
        const char *sandbox_domain; /* NULL if the operator has no wildcard DNS. */

        WaitList watchers;         /* By sandbox, or by organization for its events. Signalled at a change. */
        WaitList guest_calls;      /* By sandbox: the calls that its agent is serving. */
        WaitList streams;          /* By sandbox: its open event streams, transfers and connections. */
        WaitList attachments;      /* By session: the streams that are attached to it. */
        WaitList leases;           /* By sandbox: the channels that keep it awake. */
        WaitList unproven_sockets; /* By session: WebSockets that are still to show a token. */
        WaitList capacity_waiters; /* Creates that wait for room. Signalled when some is freed. */
        WaitList locks;            /* Locks within this process, by any name. */
        WaitList slow_dials;       /* By link_name(): new connections to a port that is slow to answer. */

        /* Only space-api has these. */
        struct Recorder *recorder; /* Writes the activity record. */
        struct IdleClocks *idle_clocks;
        struct SocketPool *links; /* Idle connections into guests, by link_name(). */

        TokenKey token_key; /* tokens.c fetches it at its first use. */
} Service;

typedef struct Caller {
        Service *service;
        Principal principal;
        bool is_revoked;     /* The principal's key or token has ended while the request was open. */
        bool manages_shared; /* It acts for the operator: on shared templates, or any usage or sandbox. */
        bool is_internal;    /* It sees the hidden sandboxes of builds and volumes. */

        struct ActivityRequest *activity; /* NULL if what it does is not recorded. See activity/activity.h. */

        bool is_idempotent;
        Digest idempotency_key, request;

        Fault fault;
} Caller;

static inline const char *organization_of(const Caller *caller) {
        return caller->principal.organization.text;
}

/* For queries: the caller's key if that is bounded, and otherwise NULL. The schema's key_owns() and
 * key_may_use() take this. */
static inline const char *bounded_key_of(const Caller *caller) {
        return caller->principal.is_bounded ? caller->principal.key.text : NULL;
}

/* The one condition by which a query keeps to the sandboxes that the caller may see. It takes the numbers of
 * the two parameters that CALLER_SCOPE() gives. */
#define SANDBOX_IN_SCOPE(organization, key)                                                                  \
        " sandboxes.organization_id = $" #organization " AND key_owns($" #key ", sandboxes.owner_keys) "
#define CALLER_SCOPE(caller) organization_of(caller), bounded_key_of(caller)

/* The same for a row of another table, which names a sandbox in its column sandbox_id. */
#define OF_SANDBOX_IN_SCOPE(organization, key)                                                               \
        " organization_id = $" #organization " AND ($" #key "::uuid IS NULL OR sandbox_id IN ("              \
        "  SELECT id FROM sandboxes WHERE owner_keys @> ARRAY[$" #key "::uuid])) "

/* Whether it has proved a key or a token. A visitor to a public port has an organization, but neither. */
static inline bool caller_is_known(const Caller *caller) {
        return caller->principal.key.text[0] || caller->principal.token[0];
}

/* The node itself, acting within the caller's organization. It sees hidden sandboxes, has no bounds, and has
 * a fault and an idempotency key of its own, so what it does leaves the caller's request alone. */
static inline Caller internal_caller(const Caller *caller) {
        return (Caller) { caller->service, .principal.organization = caller->principal.organization,
                          .is_internal = true };
}
