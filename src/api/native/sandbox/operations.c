/* operations.c: operations and their events. */
#include "api/native/page.h"
#include "api/native/sandbox/handlers.h"
#include "api/native/sse.h"
#include "lib/service/account/oversight.h"
#include "lib/service/sandbox/sandboxes.h"

#define HANDLE_WAIT (2 * SEC)
#define HANDLE_WAIT_SECONDS_MAX 600
#define EVENTS_PER_QUERY 256

/* The API has one rollback, with a switch for waking. */
static const char *action_of(const char *verb) {
        return verb_parse(verb) == VERB_ROLLBACK_AND_WAKE ? verb_name(VERB_ROLLBACK) : verb;
}

static json_t *kind_of(const char *verb, bool is_on_volume) {
        switch (verb_parse(verb)) {
        case VERB_ENABLE_SNAPSHOTS:
                return json_string("enable_sandbox_snapshots");
        case VERB_DISABLE_SNAPSHOTS:
                return json_string("disable_sandbox_snapshots");
        case VERB_GROW:
                return json_string(is_on_volume ? "update_volume" : "grow_sandbox");
        default:
                return json_sprintf("%s_%s", action_of(verb), is_on_volume ? "volume" : "sandbox");
        }
}

static json_t *name_operation(const char *id, const char *sandbox) {
        return json_pack("{so so}", "operation_id", id_to_json("op_", id), "sandbox_id",
                         id_to_json("sbx_", sandbox));
}

/* What a result has beyond the usual. */
static json_t *render_products(const Operation *operation) {
        if (operation->verb == VERB_CHECKPOINT)
                return json_pack("{so}", "snapshot_id", id_to_json(CHECKPOINT_PREFIX, operation->id.text));
        if (operation->verb != VERB_FORK)
                return json_object();

        json_t *children = json_array();
        for_each_item(child, operation_children(operation))
                json_array_append_new(
                        children, name_operation(field_text(child, "id"), field_text(child, "sandbox_id")));
        return json_pack("{ss so}", "type", "fork", "results", children);
}

static json_t *render_result(const Operation *operation) {
        /* clang-format off */
        return json_merge(json_pack("{ss so ss ss? sn}",
                "type", "sandbox",
                "sandbox_id", id_to_json("sbx_", operation->sandbox.text),
                "state", state_name(operation->result_state),
                "action", operation->verb == VERB_CREATE ? NULL : action_of(operation->verb_name),
                "controller_response"),
                render_products(operation));
        /* clang-format on */
}

static json_t *render_operation(const Operation *operation) {
        const char *volume = uuid_or_null(&operation->volume),
                   *state = operation_state_name(operation->state);
        json_t *result = operation->state == OPERATION_SUCCEEDED && !volume ? render_result(operation) : NULL;
        json_t *error = operation->error_code ? json_pack("{ss ss}", "code", operation->error_code, "message",
                                                          operation->error_message)
                                              : NULL;

        /* clang-format off */
        return json_pack("{so so ss so ss ss ss? so? so? so so so so}",
                "id", id_to_json("op_", operation->id.text),
                "kind", kind_of(operation->verb_name, volume),
                "target_type", volume ? "volume" : "sandbox",
                "target_id", volume ? json_string(volume) : id_to_json("sbx_", uuid_or_null(&operation->sandbox)),
                "state", state,
                "progress_message", operation->error_message ?: state,
                "terminal_error_code", operation->error_code,
                "terminal_error", error,
                "result", result,
                "created_at", time_to_json(operation->created_at),
                "started_at", time_to_json(operation->started_at),
                "completed_at", time_to_json(operation->completed_at),
                "updated_at", time_to_json(operation->updated_at));
        /* clang-format on */
}

usec_t handle_deadline(const Call *call) {
        const char *preferences = http_header(call->http, "prefer"),
                   *wait = preferences ? startswith(strstr(preferences, "wait="), "wait=") : NULL;
        int64_t seconds;

        if (!wait || parse_decimal(FORMAT("%.*s", (int) strspn(wait, DIGITS), wait), INT64_MAX, &seconds) < 0)
                return after(HANDLE_WAIT);
        return after(MIN(seconds, HANDLE_WAIT_SECONDS_MAX) * SEC);
}

json_t *render_handle(const Operation *operation) {
        return json_merge(name_operation(operation->id.text, uuid_or_null(&operation->sandbox)),
                          json_pack("{so*}", "operation",
                                    operation_has_ended(operation) ? render_operation(operation) : NULL));
}

int await_handle(Call *call, const Uuid *id, usec_t deadline, json_t **ret) {
        auto_operation Operation operation = {};

        int r = operation_await(&call->caller, id, deadline, &operation);
        if (r < 0)
                return r;

        *ret = render_handle(&operation);
        return *ret ? 0 : -ENOMEM;
}

static int add_handle(const Operation *operation, void *handles) {
        return json_array_append_new(handles, render_handle(operation)) < 0 ? -ENOMEM : 0;
}

int await_handles(Call *call, const Uuid *group, usec_t deadline, json_t **ret) {
        *ret = json_array();
        return group_await(&call->caller, group, deadline, add_handle, *ret);
}

int reply_with_handle(Call *call, const Uuid *operation) {
        json_t *handle = NULL;

        int r = await_handle(call, operation, handle_deadline(call), &handle);
        return r < 0 ? r : call_reply(call, handle);
}

int reply_with_operation(Call *call, const Uuid *id) {
        auto_operation Operation operation = {};

        int r = operation_await(&call->caller, id, handle_deadline(call), &operation);
        return r < 0 ? r : call_reply(call, render_operation(&operation));
}

int handle_get_operation(Call *call) {
        auto_operation Operation operation = {};

        int r = call->caller.manages_shared ? oversight_enter_operation(&call->caller, &call->id) : 0;
        if (r >= 0)
                r = operation_load(&call->caller, &call->id, &operation);
        return r < 0 ? r : call_reply(call, render_operation(&operation));
}

static json_t *render_event(const json_t *row) {
        return json_merge(json_pack("{so s{sO so so ss*}}", "operation_id",
                                    id_to_json("op_", field_text(row, "operation_id")), "event", "state",
                                    field(row, "state"), "kind",
                                    kind_of(field_text(row, "verb"), field(row, "volume_id")), "sandbox_id",
                                    id_to_json("sbx_", field_text(row, "sandbox_id")), "message",
                                    field_text(row, "message")),
                          json_pick(row, "sequence", "event_type", "created_at"));
}

/* An operation's stream can be resumed, since its events have their sequence as their ID. */
static int send_operation_events(Sse *sse, int64_t *sequence) {
        auto_json json_t *rows = NULL;

        int r = operation_events_after(&sse->call->caller, &sse->call->id, *sequence, &rows);
        for_each_item(row, rows) {
                *sequence = field_int(row, "sequence");
                sse_send(sse, field_text(row, "event_type"), *sequence, render_event(row));
        }
        return r;
}

static int stream_operation(Call *call, Operation *operation) {
        Uuid subject = operation->sandbox.text[0] ? operation->sandbox : operation->id;
        auto_sse Sse sse = {};
        int64_t sequence;

        int r = sse_last_event_id(call, &sequence);
        if (r >= 0)
                r = sse_reserve(&sse, call, subject.text);
        if (r < 0)
                return r;

        auto_waiter Waiter watcher;
        waiter_join(&watcher, &call->caller.service->watchers, subject.text);
        sse_begin(&sse);

        /* The operation is read first: if it had ended by then, the events read after it are all there will
         * be. */
        do {
                r = operation_load(&call->caller, &call->id, operation);
                if (r >= 0)
                        r = send_operation_events(&sse, &sequence);
        } while (r >= 0 && !operation_has_ended(operation) && sse_await_change(&sse, &watcher));
        return sse_end(&sse, r);
}

int handle_operation_events(Call *call) {
        auto_operation Operation operation = {};
        auto_page PageRows page = {};
        PageRequest request;

        int r = operation_load(&call->caller, &call->id, &operation);
        if (r < 0)
                return r;
        if (sse_is_wanted(call))
                return stream_operation(call, &operation);

        r = page_begin(call, BY_SEQUENCE, &request);
        if (r >= 0)
                r = operation_list_events(&call->caller, &call->id, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render_event);
}

/* Returns how many it has sent. */
static int send_sandbox_events(Sse *sse, int64_t *position) {
        auto_json json_t *rows = NULL;

        int r = sandbox_events_after(&sse->call->caller, &sse->call->sandbox, *position, EVENTS_PER_QUERY,
                                     &rows);
        for_each_item(row, rows) {
                *position = field_int(row, "position");
                sse_send(sse, field_text(row, "event_type"), SSE_NO_ID, render_event(row));
        }
        return r;
}

int handle_lifecycle_events(Call *call) {
        auto_sse Sse sse = {};
        int64_t position = 0;

        auto_waiter Waiter watcher;
        waiter_join(&watcher, &call->caller.service->watchers, call->sandbox.text);

        int r = sandbox_require(&call->caller, &call->sandbox);
        if (r >= 0)
                r = sse_reserve(&sse, call, call->sandbox.text);
        if (r >= 0)
                r = sandbox_last_event(&call->caller, &call->sandbox, &position);
        if (r < 0)
                return r;

        sse_begin(&sse);
        while (r >= 0 && sse_await_change(&sse, &watcher)) {
                r = send_sandbox_events(&sse, &position);
                watcher.signalled |= r == EVENTS_PER_QUERY;
        }
        return sse_end(&sse, r);
}
