/* operations.c: operations and their events. */
#include "api/native/handlers.h"
#include "api/native/page.h"
#include "api/native/sse.h"
#include "lib/base/text.h"

#define HANDLE_WAIT (2 * SEC)
#define HANDLE_WAIT_SECONDS_MAX 600
#define EVENTS_PER_QUERY 256

static const char *action_of(const json_t *row) {
        return field_is(row, "verb", "rollback_and_wake") ? "rollback" : field_text(row, "verb");
}

static json_t *kind_of(const json_t *row) {
        const char *verb = action_of(row);

        if (STR_IN_SET(verb, "enable_snapshots", "disable_snapshots"))
                return json_sprintf("%.*s_sandbox_snapshots", (int) strcspn(verb, "_"), verb);

        return json_sprintf("%s_%s", field(row, "volume_id") && streq(verb, "grow") ? "update" : verb,
                            field(row, "volume_id") ? "volume" : "sandbox");
}

static json_t *name_operation(const json_t *row) {
        return json_pack("{so so}", "operation_id", id_to_json("op_", field_text(row, "id")), "sandbox_id",
                         id_to_json("sbx_", field_text(row, "sandbox_id")));
}

/* What a result has beyond the usual. */
static json_t *render_products(const json_t *row) {
        if (field_is(row, "verb", "checkpoint"))
                return json_pack("{so}", "snapshot_id", id_to_json(CHECKPOINT_PREFIX, field_text(row, "id")));
        if (!field_is(row, "verb", "fork"))
                return json_object();

        json_t *children = json_array();
        for_each_item(child, field(row, "children"))
                json_array_append_new(children, name_operation(child));
        return json_pack("{ss so}", "type", "fork", "results", children);
}

static json_t *render_operation(const json_t *row) {
        const char *verb = action_of(row), *sandbox = field_text(row, "sandbox_id"),
                   *volume = field_text(row, "volume_id");
        json_t *result = NULL, *error = NULL;

        if (field_is(row, "state", "succeeded") && !volume)
                result = json_merge(json_pack("{ss so sO ss? sn}", "type", "sandbox", "sandbox_id",
                                              id_to_json("sbx_", sandbox), "state",
                                              field(row, "result_state"), "action",
                                              streq(verb, "create") ? NULL : verb, "controller_response"),
                                    render_products(row));
        if (field(row, "error_code"))
                error = json_pack("{sO sO}", "code", field(row, "error_code"), "message",
                                  field(row, "error_message"));

        /* clang-format off */
        return json_merge(json_pack("{so so ss so ss ss? so? so?}",
                "id", id_to_json("op_", field_text(row, "id")),
                "kind", kind_of(row),
                "target_type", volume ? "volume" : "sandbox",
                "target_id", volume ? json_string(volume) : id_to_json("sbx_", sandbox),
                "progress_message", field_text_or(row, "error_message", field_text(row, "state")),
                "terminal_error_code", field_text(row, "error_code"),
                "terminal_error", error,
                "result", result),
                json_pick(row, "state", "created_at", "started_at", "completed_at", "updated_at"));
        /* clang-format on */
}

usec_t handle_deadline(const Call *call) {
        const char *preferences = http_header(call->http, "prefer"),
                   *wait = preferences ? startswith(strstr(preferences, "wait="), "wait=") : NULL;
        int64_t seconds;

        if (call->ret_reply)
                return after(HANDLE_WAIT_SECONDS_MAX * SEC);
        if (!wait || parse_decimal(FORMAT("%.*s", (int) strspn(wait, DIGITS), wait), INT64_MAX, &seconds) < 0)
                return after(HANDLE_WAIT);
        return after(MIN(seconds, HANDLE_WAIT_SECONDS_MAX) * SEC);
}

int await_handle(Call *call, const Uuid *operation, usec_t deadline, json_t **ret) {
        auto_json json_t *row = NULL;

        int r = operation_await(&call->caller, operation, deadline, &row);
        if (r < 0)
                return r;

        *ret = json_merge(
                name_operation(row),
                json_pack("{so*}", "operation", field(row, "completed_at") ? render_operation(row) : NULL));
        return *ret ? 0 : -ENOMEM;
}

int await_handles(Call *call, const Uuid *group, usec_t deadline, json_t **ret) {
        auto_json json_t *rows = NULL;

        int r = group_load(&call->caller, group, &rows);
        *ret = json_array();
        for_each_item(row, rows) {
                json_t *handle = NULL;
                Uuid id;

                if (r >= 0)
                        r = uuid_parse(field_text(row, "id"), &id);
                if (r >= 0)
                        r = await_handle(call, &id, deadline, &handle);
                json_array_append_new(*ret, handle);
        }
        return r;
}

int reply_with_handle(Call *call, const Uuid *operation) {
        json_t *handle = NULL;

        int r = await_handle(call, operation, handle_deadline(call), &handle);
        return r < 0 ? r : call_reply(call, handle);
}

int reply_with_operation(Call *call, const Uuid *operation) {
        auto_json json_t *row = NULL;

        int r = operation_await(&call->caller, operation, handle_deadline(call), &row);
        return r < 0 ? r : call_reply(call, render_operation(row));
}

int handle_get_operation(Call *call) {
        auto_json json_t *row = NULL;
        int r = operation_load(&call->caller, &call->id, &row);
        return r < 0 ? r : call_reply(call, render_operation(row));
}

#define SELECT_EVENTS                                                                                                        \
        "SELECT events.*, verb, sandbox_id, volume_id, CASE WHEN events.state = 'failed' THEN error_message END AS message " \
        "FROM operation_events AS events JOIN operations ON operations.id = operation_id "

static json_t *render_event(const json_t *row) {
        return json_merge(json_pack("{so s{sO so so ss*}}", "operation_id",
                                    id_to_json("op_", field_text(row, "operation_id")), "event", "state",
                                    field(row, "state"), "kind", kind_of(row), "sandbox_id",
                                    id_to_json("sbx_", field_text(row, "sandbox_id")), "message",
                                    field_text(row, "message")),
                          json_pick(row, "sequence", "event_type", "created_at"));
}

/* Sends the events that a query finds, and moves *position past them. */
static int send_events(Sse *sse, const Query *query, const char *column, bool with_ids, int64_t *position) {
        auto_json json_t *rows = NULL;

        int r = db_rows(sse->call->caller.service->db, &rows, query);
        for (size_t i = 0; i < json_array_size(rows); i++) {
                const json_t *row = json_array_get(rows, i);
                *position = field_int(row, column);
                sse_send(sse, field_text(row, "event_type"), with_ids ? *position : SSE_NO_ID,
                         render_event(row));
        }
        return r;
}

static int stream_operation(Call *call, const char *sandbox) {
        auto_json json_t *row = NULL;
        auto_sse Sse sse = {};
        int64_t sequence;

        int r = sse_last_event_id(call, &sequence);
        if (r >= 0)
                r = sse_reserve(&sse, call, sandbox);
        if (r < 0)
                return r;

        auto_waiter Waiter watcher;
        waiter_join(&watcher, &call->caller.service->watchers, sandbox);
        sse_begin(&sse);

        /* The operation first: if it had ended by then, the events read after it are all that there will be.
         */
        do {
                r = operation_load(&call->caller, &call->id, &row);
                if (r >= 0)
                        r = send_events(&sse,
                                        SQL(SELECT_EVENTS
                                            "WHERE operation_id = $1 AND sequence > $2 ORDER BY sequence",
                                            call->id.text, sequence),
                                        "sequence", true, &sequence);
        } while (r >= 0 && !field(row, "completed_at") && sse_await_change(&sse, &watcher));
        return sse_end(&sse, r);
}

int handle_operation_events(Call *call) {
        auto_json json_t *row = NULL;
        Page page;

        int r = operation_load(&call->caller, &call->id, &row);
        if (r < 0)
                return r;
        if (sse_is_wanted(call))
                return stream_operation(call, field_text_or(row, "sandbox_id", call->id.text));

        r = page_begin(call, BY_SEQUENCE, &page);
        if (r < 0)
                return r;
        return page_reply(call, &page,
                          SQL(SELECT_EVENTS "WHERE operation_id = $1 AND sequence > coalesce($2::bigint, 0) "
                                            "ORDER BY sequence LIMIT $3",
                              call->id.text, page.after, page.limit + 1),
                          render_event);
}

int handle_lifecycle_events(Call *call) {
        auto_json json_t *row = NULL;
        auto_sse Sse sse = {};

        auto_waiter Waiter watcher;
        waiter_join(&watcher, &call->caller.service->watchers, call->sandbox.text);

        int r = sandbox_load(&call->caller, &call->sandbox, &row);
        if (r >= 0)
                r = sse_reserve(&sse, call, call->sandbox.text);
        if (r >= 0)
                r = db_row(call->caller.service->db, &row,
                           SQL(SELECT_EVENTS "WHERE sandbox_id = $1 ORDER BY events.position DESC LIMIT 1",
                               call->sandbox.text));
        if (r < 0)
                return r;

        /* A sandbox's events are written under its row lock, so they commit in the order of their positions.
         */
        int64_t position = field_int(row, "position");
        sse_begin(&sse);
        while (r >= 0 && sse_await_change(&sse, &watcher)) {
                r = send_events(&sse,
                                SQL(SELECT_EVENTS "WHERE sandbox_id = $1 AND events.position > $2 "
                                                  "ORDER BY events.position LIMIT $3",
                                    call->sandbox.text, position, EVENTS_PER_QUERY),
                                "position", false, &position);
                watcher.signalled |= r == EVENTS_PER_QUERY;
        }
        return sse_end(&sse, r);
}
