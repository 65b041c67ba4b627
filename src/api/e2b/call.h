/* call.h: what every handler of the E2B API uses to read its request and to answer it. */
#pragma once

#include "api/proxy/ports.h"
#include "api/router/call.h"
#include "lib/service/page.h"

#define ENVD_VERSION "0.6.4" /* The SDKs choose their features by it. */

/* Answers with the route's status. Consumes the body; NULL is taken for a lack of memory. */
int e2b_reply(Call *call, json_t *body);
int e2b_reply_empty(Call *call);
void e2b_reply_error(HttpRequest *http, unsigned status, const char *message);
void e2b_reply_fault(HttpRequest *http, Fault *fault, int error);

json_t *e2b_id(const char *uuid);

/* Leaves *value alone if the query does not have it. */
int e2b_query_number(Call *call, const char *name, int64_t min, int64_t max, int64_t *value);

/* Reads the request's limit and nextToken. E2B's listings are all by ID. */
int e2b_page_begin(Call *call, PageRequest *ret);

/* Replies with the rows, each of which has an "id". */
int e2b_page_reply_rows(Call *call, const PageRows *page,
                        json_t *(*render)(const Call *call, const json_t *row));
