/* call.c: replies and query parameters, for the native handlers. */
#include "api/native/call.h"

#include "lib/task/offload.h"

int call_reply(Call *call, json_t *body) {
        auto_large_json json_t *owned = body;
        if (!owned)
                return -ENOMEM;

        trace_note_reply(&call->trace, owned);
        request_add_timing(call->http);
        return http_respond_within_budget(call->http, call->route->status, owned);
}

int call_reply_ok(Call *call) {
        return call_reply(call, json_pack("{sb}", "ok", true));
}

int call_query_switch(Call *call, const char *name, bool *value) {
        const char *text = http_query(call->http, name);

        if (text && !STR_IN_SET(text, "true", "false"))
                return fail_field(&call->caller.fault, FAULT_INVALID, name, "%s must be true or false", name);
        if (text)
                *value = streq(text, "true");
        return 0;
}
