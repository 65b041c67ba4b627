/* timeline.c: serves a sandbox's timeline as pages, or whole as JSON lines or CSV. */
#include "lib/service/activity/timeline.h"

#include "api/native/activity/handlers.h"
#include "api/native/page.h"
#include "lib/base/csv.h"
#include "lib/service/guest/guest_call.h"

#define READER_TIMEOUT MINUTE

/* The fields of an entry, which are also the columns of the CSV. */
static const char *const fields[] = {
        "time",   "sandbox_id", "kind", "action", "subject",    "outcome", "exit_code", "ended_at",
        "key_id", "key_name",   "api",  "call",   "request_id", "details", NULL,
};

static json_t *render_entry(const json_t *row) {
        return json_merge(json_pick_list(row, fields),
                          json_pack("{so}", "sandbox_id", id_to_json("sbx_", field_text(row, "sandbox_id"))));
}

static int open_timeline(Call *call, TimelineQuery *query) {
        query->sandbox = call->sandbox;
        query->kind = http_query(call->http, "kind");

        int r = call_query_switch(call, "newest_first", &query->newest_first);
        return r < 0 ? r : timeline_open(&call->caller, query);
}

int handle_list_activity(Call *call) {
        auto_json json_t *entries = json_array();
        auto_page PageRows page = {};
        TimelineQuery query = {};
        PageRequest request;

        int r = page_begin(call, BY_NAME, &request);
        if (r >= 0 && request.after && timeline_position_parse(request.after, &query.from) < 0)
                return fail_field(&call->caller.fault, FAULT_INVALID, "cursor",
                                  "cursor must be a next_cursor from this same list");
        if (r >= 0)
                r = open_timeline(call, &query);
        if (r >= 0)
                r = timeline_next(&call->caller, &query, request.limit, &page);
        if (r < 0)
                return r;

        Name last = {};
        for_each_item(row, page.rows) {
                if (json_array_append_new(entries, render_entry(row)) < 0)
                        return -ENOMEM;
                last = timeline_position_after(row);
        }
        return page_reply_items(call, TAKE_PTR(entries), page.has_more ? last.text : NULL);
}

/* In ASCII, so that no character of a user's acts on a terminal. */
static int append_json_line(Buffer *out, const json_t *entry) {
        auto_free char *text = json_dumps(entry, JSON_COMPACT | JSON_ENSURE_ASCII);

        return text ? buffer_printf(out, "%s\n", text) : -ENOMEM;
}

/* Without an entry, it appends the names of the columns. */
static int append_csv_line(Buffer *out, const json_t *entry) {
        int r = 0;

        for (const char *const *name = fields; r >= 0 && *name; name++) {
                const json_t *value = field(entry, *name);
                auto_free char *dump =
                        json_is_string(value) ? NULL : json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

                r = csv_append_text(out, !entry ? *name : json_string_value(value) ?: dump ?: "");
                if (r >= 0)
                        r = buffer_append_text(out, name[1] ? "," : "\n");
        }
        return r;
}

typedef struct Export {
        Call *call;
        const char *type, *extension;
        bool has_header;
        int (*append_line)(Buffer *out, const json_t *entry);
} Export;

static int export_row(const json_t *row, void *userdata) {
        const Export *export = userdata;
        HttpRequest *http = export->call->http;
        auto_json json_t *entry = render_entry(row);

        if (export->call->caller.is_revoked)
                return -EKEYREVOKED;

        int r = entry ? export->append_line(http_stream_buffer(http), entry) : -ENOMEM;
        return r < 0 ? r : http_stream_drain(http, after(READER_TIMEOUT));
}

/* An export that fails on the way is cut, so that the client cannot take it for a whole one. */
static int serve_export(Export *export) {
        Call *call = export->call;
        auto_waiter Waiter stream = {};
        auto_charge Charge rows = {};
        TimelineQuery query = {};

        int r = open_timeline(call, &query);
        if (r >= 0)
                r = stream_reserve(&call->caller, organization_of(&call->caller), &stream);
        if (r >= 0)
                r = charge_resize(&rows, TIMELINE_EACH_COST);
        if (r < 0)
                return r;

        http_add_header(call->http, "Content-Type", export->type);
        http_add_header(call->http, "X-Content-Type-Options", "nosniff");
        http_add_header(call->http, "Content-Disposition",
                        FORMAT("attachment; filename=\"sbx_%s.%s\"", call->sandbox.text, export->extension));
        http_stream_begin(call->http, 200);
        if ((export->has_header && export->append_line(http_stream_buffer(call->http), NULL) < 0) ||
            timeline_each(&call->caller, &query, export_row, export) < 0)
                http_stream_abort(call->http);
        return 0;
}

/* JSON lines have no registered media type, and generators of clients refuse the customary ones. */
int handle_export_activity_json(Call *call) {
        return serve_export(&(Export) { call, "application/octet-stream", "jsonl", false, append_json_line });
}

int handle_export_activity_csv(Call *call) {
        return serve_export(&(Export) { call, "text/csv; charset=utf-8", "csv", true, append_csv_line });
}

static json_t *render_deleted(const json_t *row) {
        return json_merge(json_pack("{so}", "id", id_to_json("sbx_", field_text(row, "id"))),
                          json_pick(row, "name", "created_at", "deleted_at"));
}

int handle_list_deleted_sandboxes(Call *call) {
        const char *name = http_query(call->http, "name");
        auto_json json_t *as_utf8 = json_string(name ?: "");
        auto_page PageRows page = {};
        PageRequest request;

        if (!as_utf8)
                return fail_field(&call->caller.fault, FAULT_INVALID, "name", "name must be UTF-8");

        int r = page_begin(call, BY_ID, &request);
        if (r >= 0)
                r = deleted_sandboxes_list(&call->caller, name, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render_deleted);
}
