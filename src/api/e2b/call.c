/* call.c: replies, faults, query parameters and pages, as the E2B SDKs expect them. */
#include "api/e2b/call.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/task/offload.h"

#define PAGE_SIZE_MAX 100

int e2b_reply(Call *call, json_t *body) {
        auto_large_json json_t *owned = body;

        return owned ? http_respond_within_budget(call->http, call->route->status, owned) : -ENOMEM;
}

int e2b_reply_empty(Call *call) {
        auto_buffer Buffer nothing = {};

        if (call->route->status == 204)
                http_respond_empty(call->http);
        else
                http_respond_text(call->http, call->route->status, "text/plain", &nothing);
        return 0;
}

void e2b_reply_error(HttpRequest *http, unsigned status, const char *message) {
        auto_json json_t *body = json_pack("{si ss}", "code", (int) status, "message", message);

        http_respond(http, status, body);
}

void e2b_reply_fault(HttpRequest *http, Fault *fault, int error) {
        fault_ensure(fault, error < 0 ? error : -EPROTO);
        if (fault_detail(fault, "retry_after"))
                http_add_header(http, "Retry-After", fault_detail(fault, "retry_after"));

        /* The newer SDKs would repeat a 5xx, even one to a create. */
        if (!fault_retryable(fault) || fault->kind == FAULT_RUNTIME || fault->kind == FAULT_UPSTREAM)
                http_add_header(http, "Should-Retry", "false");

        /* The SDKs tell a sandbox that is gone from a closed port by these words. */
        if (streq(fault_detail(fault, "reason"), "sandbox_not_running"))
                e2b_reply_error(
                        http, 502,
                        FORMAT("the sandbox was not found running: it is %s", fault_detail(fault, "state")));
        else if (streq(fault_detail(fault, "reason"), "no_space"))
                e2b_reply_error(http, 507, fault->message);
        /* At these words, harnesses such as Harbor wait for a sandbox to end, and do not fail the trial. */
        else if (streq(fault_detail(fault, "reason"), "taken_by_sandboxes"))
                e2b_reply_error(
                        http, 429,
                        FORMAT("the maximum number of concurrent sandboxes is reached: %s", fault->message));
        else
                e2b_reply_error(http, fault->kind == FAULT_SHAPE ? 400 : fault_status(fault), fault->message);
}

json_t *e2b_id(const char *uuid) {
        Uuid id = uuid_compact(uuid);

        return json_string(id.text);
}

int e2b_query_number(Call *call, const char *name, int64_t min, int64_t max, int64_t *value) {
        const char *text = http_query(call->http, name);

        if (text && (parse_decimal(text, max, value) < 0 || *value < min))
                return fail(&call->caller.fault, FAULT_INVALID,
                            "%s must be a number from %" PRId64 " to %" PRId64, name, min, max);
        return 0;
}

int e2b_page_begin(Call *call, PageRequest *ret) {
        const char *token = http_query(call->http, "nextToken");

        *ret = (PageRequest) { .order = BY_ID, .limit = PAGE_SIZE_MAX };
        if (token && token[0]) {
                Uuid position;

                if (uuid_parse(token, &position) < 0)
                        return fail(&call->caller.fault, FAULT_INVALID,
                                    "nextToken must be one that an earlier page gave");
                ret->after = text_set(ret->position, "%s", position.text);
        }

        int r = e2b_query_number(call, "limit", 1, INT32_MAX, &ret->limit);
        ret->limit = MIN(ret->limit, PAGE_SIZE_MAX);
        return r;
}

int e2b_page_reply_rows(Call *call, const PageRows *page,
                        json_t *(*render)(const Call *call, const json_t *row)) {
        auto_json json_t *items = json_array();
        const char *last = NULL;

        for_each_item(row, page->rows) {
                if (json_array_append_new(items, render(call, row)) < 0)
                        return -ENOMEM;
                last = field_text(row, "id");
                task_yield();
        }
        if (page->has_more)
                http_add_header(call->http, "X-Next-Token", last);
        return e2b_reply(call, TAKE_PTR(items));
}
