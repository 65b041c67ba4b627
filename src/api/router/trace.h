/* trace.h: a request's ID, and the marks that the request leaves in the metrics and the journal. */
#pragma once

#include "lib/http/server.h"
#include "lib/service/service.h"

typedef struct Trace {
        HttpRequest *http;
        const char *api;
        Name route;   /* Its label; empty until one has matched. No path is logged, since some hold tokens. */
        bool changes; /* Such a request is logged even if it succeeds. */
        usec_t began;
        char id[132];
        Uuid audit; /* Its record in the audit trail, if it has one. */

        /* With their prefixes, if the request has named or made one. */
        char sandbox[48], operation[48], resource[48];
} Trace;

/* Takes the client's ID or makes one, and puts it in the reply's headers. */
Trace trace_begin(HttpRequest *http, const char *api);

/* Notes the IDs in a reply of the native API. */
void trace_note_reply(Trace *trace, const json_t *reply);

/* Logs one call inside a request whose status is 200 however the call went, as an MCP tool's is. The call has
 * failed if the caller has a fault. The sandbox may be empty. */
void trace_inner_call(const Trace *trace, const Caller *caller, const Uuid *sandbox);

/* Counts and logs the request, once it has been answered. The sandbox may be empty. */
void trace_end(Trace *trace, const Caller *caller, const Uuid *sandbox);
