/* call.h: one request to the E2B API, as its handler sees it: authenticated, with its body checked. */
#pragma once

#include "api/router/call.h"

#define ENVD_VERSION "0.6.4" /* The SDKs choose their features by it. */

/* Ends with an empty entry. */
extern const Route e2b_routes[];

/* The route's action in the audit trail, or NULL if it is not recorded there. */
const char *e2b_audited_as(const Route *route);

/* False, with nothing answered, if the request is not for this API. */
bool e2b_dispatch(HttpRequest *http, const Listener *listener, const PortAddress *address);

/* Answers with the route's status. Consumes the body; NULL is taken for a lack of memory. */
int e2b_reply(Call *call, json_t *body);
int e2b_reply_empty(Call *call);
void e2b_reply_error(HttpRequest *http, unsigned status, const char *message);
void e2b_reply_fault(HttpRequest *http, Fault *fault, int error);

json_t *e2b_id(const char *uuid);

/* Leaves *value alone if the query does not have it. */
int e2b_query_number(Call *call, const char *name, int64_t min, int64_t max, int64_t *value);

typedef struct E2bPage {
        int64_t limit;
        Uuid position;
        const char *after; /* NULL on the first page. */
} E2bPage;

int e2b_page_begin(Call *call, E2bPage *ret);

/* Runs a query for limit + 1 rows, each with an "id", and replies with a page of them. */
int e2b_page_reply(Call *call, const E2bPage *page, const Query *query,
                   json_t *(*render)(const Call *call, const json_t *row));
