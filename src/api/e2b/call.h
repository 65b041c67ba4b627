/* call.h: one request to the E2B API, as its handler sees it: authenticated, with its body checked. */
#pragma once

#include "api/ports.h"
#include "api/request.h"

#define ENVD_VERSION "0.6.4" /* The SDKs choose their features by it. */

typedef enum E2bAccess {
        E2B_KEY,
        E2B_GUEST,  /* What envd serves in E2B: the sandbox's access token, or a signature. */
        E2B_VOLUME, /* The volume's token. */
        E2B_UPLOAD, /* The token in an upload's URL. */
} E2bAccess;

typedef enum E2bWire {
        WIRE_JSON,
        WIRE_RAW,    /* The handler reads the body. */
        WIRE_UNARY,  /* The Connect protocol. */
        WIRE_STREAM, /* The same, with the request in an envelope and the replies too. */
        WIRE_DUPLEX, /* The handler reads the envelopes. */
} E2bWire;

typedef struct E2bCall E2bCall;

typedef struct E2bRoute {
        const char *method, *path; /* In the path, "*" is any name and "#" a sandbox's ID. */
        E2bAccess access;
        E2bWire wire;
        unsigned status;
        const char *request; /* A name in schemas.json. */
        int (*handler)(E2bCall *call);
} E2bRoute;

struct E2bCall {
        Caller caller;
        HttpRequest *http;
        const Listener *listener;
        const E2bRoute *route;
        const PortAddress *address; /* NULL if the request names no sandbox. */

        Uuid sandbox;
        char names[2][400];
        json_t *body;
        Buffer input; /* Of envelopes. */
};

/* Ends with an empty entry. */
extern const E2bRoute e2b_routes[];

/* The route's action in the audit trail, or NULL if it is not recorded there. */
const char *e2b_audited_as(const E2bRoute *route);

/* False, with nothing answered, if the request is not for this API. */
bool e2b_dispatch(HttpRequest *http, const Listener *listener, const PortAddress *address);

/* Answers with the route's status. Consumes the body; NULL is taken for a lack of memory. */
int e2b_reply(E2bCall *call, json_t *body);
int e2b_reply_empty(E2bCall *call);
void e2b_reply_error(HttpRequest *http, unsigned status, const char *message);
void e2b_reply_fault(HttpRequest *http, Fault *fault, int error);

json_t *e2b_id(const char *uuid);

/* Leaves *value alone if the query does not have it. */
int e2b_query_number(E2bCall *call, const char *name, int64_t min, int64_t max, int64_t *value);

typedef struct E2bPage {
        int64_t limit;
        Uuid position;
        const char *after; /* NULL on the first page. */
} E2bPage;

int e2b_page_begin(E2bCall *call, E2bPage *ret);

/* Runs a query for limit + 1 rows, each with an "id", and replies with a page of them. */
int e2b_page_reply(E2bCall *call, const E2bPage *page, const Query *query,
                   json_t *(*render)(const E2bCall *call, const json_t *row));
