/* route.h: one entry of a route table, and the only way to declare one. */
#pragma once

#include "lib/service/access/action.h"

typedef struct Call Call;

/* Each OpenAPI document holds one tier and those before it. */
typedef enum Tier {
        TIER_SUPPORTED,
        TIER_INCUBATING,
        TIER_FULL,
} Tier;

typedef enum RouteFlags {
        /* Where the route is. */
        ROUTE_AT_ROOT = 1 << 0, /* Not under the prefixes of its wire format. */
        ROUTE_ANY_METHOD = 1 << 1,
        ROUTE_PROXIES = 1 << 2, /* It takes every path below its own too, and passes the request on. */

        /* What the router does for it. */
        ROUTE_IDEMPOTENT = 1 << 3,       /* It needs an Idempotency-Key. */
        ROUTE_ON_FILES = 1 << 4,         /* That key is valid for one sandbox only. */
        ROUTE_UNLOGGED = 1 << 5,         /* A success leaves nothing in the journal, whatever the method. */
        ROUTE_WITHOUT_DATABASE = 1 << 6, /* If the database is away, the handler has the key checked. */

        /* Its body. */
        ROUTE_BODY_OPTIONAL = 1 << 7,
        ROUTE_HOLDS_FILE = 1 << 8, /* The body may be as large as FILE_BODY_MAX. */
        ROUTE_UPLOADS = 1 << 9,    /* The body is a file of any size, which the handler reads. */
        ROUTE_SOCKET = 1 << 10,    /* A WebSocket, whose token may come in its first frame. */

        /* What the OpenAPI documents say of its parameters and its reply. */
        ROUTE_PAGED = 1 << 11,    /* The response is a page of its schema. */
        ROUTE_REVERSES = 1 << 12, /* It takes ?newest_first=true. */
        ROUTE_FILTERS_KIND = 1 << 13,
        ROUTE_QUERIES_PATH = 1 << 14,
        ROUTE_QUERIES_AFTER = 1 << 15,
        ROUTE_QUERIES_PERIOD = 1 << 16,
        ROUTE_STREAMS = 1 << 17, /* It may answer with server-sent events. */
        ROUTE_RESUMES = 1 << 18, /* That stream honours Last-Event-ID. */
        ROUTE_DOWNLOADS = 1 << 19,
} RouteFlags;

/* How the body of an E2B route is framed. */
typedef enum Framing {
        FRAMING_JSON,
        FRAMING_RAW,    /* The handler reads the body. */
        FRAMING_UNARY,  /* The Connect protocol. */
        FRAMING_STREAM, /* The same, with the request in an envelope and the replies too. */
        FRAMING_DUPLEX, /* The handler reads the envelopes. */
} Framing;

typedef struct Route {
        const char *method;
        const char *path; /* A template, such as "/sandboxes/{sandbox_id}:pause". */
        int (*handler)(Call *call);

        /* If it needs an admin, the route is under the admin prefix. */
        Action action;
        /* If set, the route is under the admin prefix too. There it is this action, and acts for the
         * operator. */
        Action operator_action;

        const char *operation_id; /* Its name in the OpenAPI documents and in the audit trail. */
        const char *summary;
        const char *request, *response; /* Names of schemas. */
        const char *text_type;          /* The media type of a reply that is text, but not one JSON value. */
        unsigned status, flags;
        Tier tier;
        Framing framing;
} Route;

/* A table holds pointers, so that a bare list of members does not compile in it, and ends with NULL. */
typedef const Route *const RouteTable[];

/* Makes an entry of a table. It does not compile unless its third argument is an Action. The arguments after
 * the handler set further members by name. */
#define ROUTE(method_, path_, action_, handler_, ...)                                                        \
        (&(const Route) { .method = (method_),                                                               \
                          .path = (path_),                                                                   \
                          .action = _Generic((action_), Action: (action_)),                                  \
                          .handler = (handler_),                                                             \
                          __VA_ARGS__ })

/* Goes through a list of tables that ends with NULL. It is several loops, so leave it by return and not by
 * break. */
/* NOLINTBEGIN(bugprone-macro-parentheses): route is a name that the loop declares. */
#define for_each_route(route, tables)                                                                        \
        for (const Route *const *const *table_ = (tables); *table_; table_++)                                \
                for (const Route *const *entry_ = *table_, *route; (route = *entry_); entry_++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline Authentication route_authentication(const Route *route) {
        return action_rule(route->action)->authentication;
}
