/* error.c: the body and the headers of an error reply. */
#include "api/router/error.h"

json_t *fault_to_json(const Fault *fault, const char *code) {
        json_t *details = fault->n_details > 0 ? json_array() : NULL;

        for (size_t i = 0; i < fault->n_details; i++)
                json_array_append_new(details, json_pack("{ss ss}", "key", fault->details[i].key, "value",
                                                         fault->details[i].value));

        return json_pack("{ss ss sb so*}", "code", code, "message", fault->message, "retryable",
                         fault_retryable(fault), "details", details);
}

void call_reply_fault_with_body(Call *call, json_t *body) {
        const Fault *fault = &call->caller.fault;
        auto_json json_t *owned = body;

        if (fault->kind == FAULT_UNAUTHORIZED)
                http_add_header(call->http, "WWW-Authenticate", "Bearer");
        if (fault_retryable(fault) && fault->kind != FAULT_INTERNAL)
                http_add_header(call->http, "Retry-After", fault_detail(fault, "retry_after") ?: "2");
        http_respond(call->http, fault_status(fault), owned);
}

void call_reply_fault(Call *call) {
        const Fault *fault = &call->caller.fault;

        call_reply_fault_with_body(call,
                                   json_merge(json_pack("{ss s[]}", "request_id", call->trace.id, "details"),
                                              fault_to_json(fault, fault_code(fault))));
}
