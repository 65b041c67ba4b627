/* timeline.c: pages through the view "timeline" by time and ID. */
#include "lib/service/activity/timeline.h"

#include "lib/model/row.h"
#include "lib/service/activity/recorder.h"
#include "lib/service/sandbox/sandboxes.h"

#define ROWS_AT_ONCE 100

#define SELECT_ROWS                                                                                          \
        "SELECT * FROM timeline WHERE sandbox_id = $1 AND (NOT is_end OR $2) AND kind = coalesce($3, kind) "
#define OLDEST_FIRST                                                                                         \
        "AND (time, id) > (coalesce($4::timestamptz, '-infinity'), "                                         \
        " coalesce($5::uuid, '00000000-0000-0000-0000-000000000000')) ORDER BY time, id LIMIT $6"
#define LATEST_FIRST                                                                                         \
        "AND (time, id) < (coalesce($4::timestamptz, 'infinity'), "                                          \
        " coalesce($5::uuid, 'ffffffff-ffff-ffff-ffff-ffffffffffff')) ORDER BY time DESC, id DESC LIMIT $6"

static const char *const kinds[] = {
        "command",   "terminal", "cell",  "signal",  "file", "port", "policy",
        "lifecycle", "call",     "state", "network", "loss", NULL,
};

Name timeline_position_after(const json_t *row) {
        Name position;

        text_set(position.text, "%s %s", field_text_or(row, "time", ""), field_text_or(row, "id", ""));
        return position;
}

int timeline_position_parse(const char *text, TimelinePosition *ret) {
        const char *space = strchr(text, ' ');
        usec_t time;

        if (!space || timestamp_parse(FORMAT("%.*s", (int) (space - text), text), &time) < 0)
                return -EINVAL;

        ret->time = timestamp_format(time);
        return uuid_parse(space + 1, &ret->id);
}

int timeline_open(Caller *caller, const TimelineQuery *query) {
        int r = sandbox_require_record(caller, &query->sandbox);
        if (r < 0)
                return r;
        if (query->kind && !str_in_list(query->kind, kinds))
                return fail_field(
                        &caller->fault, FAULT_INVALID, "kind",
                        "kind must be command, terminal, cell, signal, file, port, policy, lifecycle, "
                        "call, state, network or loss");

        recorder_flush(caller->service->recorder);
        return 0;
}

int timeline_next(Caller *caller, TimelineQuery *query, int64_t limit, PageRows *ret) {
        const char *sandbox = query->sandbox.text,
                   *time = query->from.time.text[0] ? query->from.time.text : NULL,
                   *id = uuid_or_null(&query->from.id);

        int r = page_fetch(caller, &(PageRequest) { .limit = limit },
                           query->newest_first ? SQL(SELECT_ROWS LATEST_FIRST, sandbox, query->with_ends,
                                                     query->kind, time, id, limit + 1)
                                               : SQL(SELECT_ROWS OLDEST_FIRST, sandbox, query->with_ends,
                                                     query->kind, time, id, limit + 1),
                           ret);
        if (r < 0 || json_array_size(ret->rows) == 0)
                return r;

        Name position = timeline_position_after(json_array_get(ret->rows, json_array_size(ret->rows) - 1));
        return timeline_position_parse(position.text, &query->from);
}

int timeline_each(Caller *caller, TimelineQuery *query, int (*take)(const json_t *row, void *userdata),
                  void *userdata) {
        for (;;) {
                auto_page PageRows page = {};

                int r = timeline_next(caller, query, ROWS_AT_ONCE, &page);
                for_each_item(row, page.rows)
                        r = r != 0 ? r : take(row, userdata);
                if (r != 0 || !page.has_more)
                        return r;
        }
}

int deleted_sandboxes_list(Caller *caller, const char *name, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL("SELECT id, name, created_at, updated_at AS deleted_at FROM sandboxes "
                              "WHERE" SANDBOX_IN_SCOPE(1, 2)
                              "AND state = 'deleted' AND is_visible(api) "
                              " AND ($3::text IS NULL OR name = $3) AND ($4::uuid IS NULL OR id < $4) "
                              "ORDER BY id DESC LIMIT $5",
                              CALLER_SCOPE(caller), name, request->after, request->limit + 1),
                          ret);
}
