/* trace.c: gives a request its ID, and writes its metrics and its line in the journal. */
#include "api/router/trace.h"

#include <syslog.h>

#include "lib/base/metrics.h"
#include "lib/task/journal.h"

Trace trace_begin(HttpRequest *http, const char *api) {
        const char *given = http_header(http, "x-request-id");
        Trace trace = { http, api, .began = monotonic() };

        if (!given)
                given = http_header(http, "x-correlation-id");
        if (text_is_made_of(given, LETTERS DIGITS "._:-", 1, 128))
                text_set(trace.id, "%s", given);
        else
                text_set(trace.id, "req_%s", uuid_new().text);
        http_add_header(http, "x-request-id", trace.id);
        return trace;
}

void trace_note_reply(Trace *trace, const json_t *reply) {
        if (field_text(reply, "sandbox_id"))
                text_set(trace->sandbox, "%s", field_text(reply, "sandbox_id"));
        text_set(trace->operation, "%s", field_text_or(reply, "operation_id", ""));
        text_set(trace->resource, "%s", field_text_or(reply, "id", field_text_or(reply, "job_id", "")));
}

/* The status is the one that was sent, and the outcome the one that tells how the call went. */
static void write_to_journal(const Trace *trace, const Caller *caller, unsigned status, unsigned outcome) {
        const Fault *fault = &caller->fault;
        const char *method = http_method(trace->http), *route = trace->route.text,
                   *code = outcome >= 400 && fault->kind != FAULT_NONE ? fault_code(fault) : "";

        /* A refusal's message may quote the request, so only the message of the node's own failure is logged.
         */
        journal_write(FORMAT("MESSAGE=%s %.16s %s %u %s %s", trace->id, method, route, status, code,
                             outcome >= 500 ? fault->message : ""),
                      FORMAT("PRIORITY=%d", outcome == 500 ? LOG_WARNING : LOG_INFO),
                      FORMAT("REQUEST_ID=%s", trace->id), FORMAT("API=%s", trace->api),
                      FORMAT("HTTP_METHOD=%.16s", method), FORMAT("HTTP_ROUTE=%s", route),
                      FORMAT("HTTP_STATUS=%u", status),
                      FORMAT("DURATION_USEC=%lld", (long long) (monotonic() - trace->began)),
                      FORMAT("ERROR_CODE=%s", code),
                      FORMAT("ORGANIZATION_ID=%s%s", organization_of(caller)[0] ? "org_" : "",
                             organization_of(caller)),
                      FORMAT("KEY_ID=%s%s", caller->principal.key.text[0] ? "key_" : "",
                             caller->principal.key.text),
                      FORMAT("SANDBOX_ID=%s", trace->sandbox), FORMAT("OPERATION_ID=%s", trace->operation));
}

static void report(const Trace *trace, const Caller *caller, unsigned status, unsigned outcome) {
        if (outcome >= 400 && caller->fault.kind != FAULT_NONE)
                metric_count("space_api_errors_total", FORMAT("code=\"%s\"", fault_code(&caller->fault)), 1);

        /* Neither a stranger nor a client over its rate can fill the journal. */
        bool is_known = organization_of(caller)[0] && caller->fault.kind != FAULT_RATE_LIMITED;
        if (outcome == 500 || (is_known && (trace->changes || outcome >= 400)))
                write_to_journal(trace, caller, status, outcome);
}

void trace_inner_call(const Trace *trace, const Caller *caller, const Uuid *sandbox) {
        Trace inner = *trace;

        inner.changes = true;
        if (sandbox->text[0])
                text_set(inner.sandbox, "sbx_%s", sandbox->text);
        report(&inner, caller, 200, caller->fault.kind == FAULT_NONE ? 200 : fault_status(&caller->fault));
}

void trace_end(Trace *trace, const Caller *caller, const Uuid *sandbox) {
        unsigned status = http_status(trace->http);

        if (sandbox->text[0])
                text_set(trace->sandbox, "sbx_%s", sandbox->text);

        metric_count("space_http_requests_total",
                     FORMAT("api=\"%s\",method=\"%s\",route=\"%s\",code=\"%u\"", trace->api,
                            trace->route.text[0] && STR_IN_SET(http_method(trace->http), "GET", "POST", "PUT",
                                                               "PATCH", "DELETE")
                                    ? http_method(trace->http)
                                    : "",
                            trace->route.text, status),
                     1);
        report(trace, caller, status, status);
}
