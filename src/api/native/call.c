/* call.c: see call.h. */
#include "api/native/call.h"

#include "api/native/routes.h"

int call_reply(Call *call, json_t *body) {
        auto_json json_t *owned = body;
        if (!owned)
                return -ENOMEM;

        trace_note_reply(&call->trace, owned);
        if (call->ret_reply) {
                *call->ret_reply = TAKE_PTR(owned);
                return 0;
        }

        request_add_timing(call->http);
        return http_respond_within_budget(call->http, call->route->status, owned);
}

int call_reply_ok(Call *call) {
        return call_reply(call, json_pack("{sb}", "ok", true));
}

json_t *fault_to_json(const Fault *fault, const char *code) {
        json_t *details = fault->n_details > 0 ? json_array() : NULL;

        for (size_t i = 0; i < fault->n_details; i++)
                json_array_append_new(details, json_pack("{ss ss}", "key", fault->details[i].key, "value",
                                                         fault->details[i].value));

        return json_pack("{ss ss sb so*}", "code", code, "message", fault->message, "retryable",
                         fault_retryable(fault), "details", details);
}

static const char *data_plane_code(const Fault *fault) {
        if (fault->kind == FAULT_NOT_READY)
                return "not_ready";
        return fault_status(fault) == 503 ? "service_unavailable" : fault_code(fault);
}

void call_reply_fault(Call *call) {
        const Fault *fault = &call->caller.fault;
        auto_json json_t *body = NULL;

        if (call->route && call->route->access == ACCESS_SESSION)
                body = json_pack("{so}", "error", fault_to_json(fault, data_plane_code(fault)));
        else
                body = json_merge(json_pack("{ss s[]}", "request_id", call->trace.id, "details"),
                                  fault_to_json(fault, fault_code(fault)));

        if (fault->kind == FAULT_UNAUTHORIZED)
                http_add_header(call->http, "WWW-Authenticate", "Bearer");
        if (fault_retryable(fault) && fault->kind != FAULT_INTERNAL)
                http_add_header(call->http, "Retry-After", fault_detail(fault, "retry_after") ?: "2");
        http_respond(call->http, fault_status(fault), body);
}

int call_query_switch(Call *call, const char *name, bool *value) {
        const char *text = http_query(call->http, name);

        if (text && !STR_IN_SET(text, "true", "false"))
                return fail_field(&call->caller.fault, FAULT_INVALID, name, "%s must be true or false", name);
        if (text)
                *value = streq(text, "true");
        return 0;
}

json_t *id_to_json(const char *prefix, const char *uuid) {
        return uuid ? json_sprintf("%s%s", prefix, uuid) : json_null();
}

int id_parse(const char *prefix, const char *text, const char *name, Uuid *ret, Fault *fault) {
        if (uuid_parse(startswith(text, prefix), ret) < 0)
                return fail_field(fault, FAULT_INVALID, name, "%s must be %s%sa UUID", name, prefix,
                                  prefix[0] ? " and " : "");
        return 0;
}
