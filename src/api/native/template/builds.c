/* builds.c: the routes for builds and their logs. */
#include "lib/service/template/builds.h"

#include "api/native/page.h"
#include "api/native/sse.h"
#include "api/native/template/handlers.h"
#include "api/native/template/recipe.h"

#define LINES_PER_QUERY 256

static const char *render_state(const json_t *build) {
        if (field_is(build, "state", "ready"))
                return "succeeded";
        if (field_is(build, "state", "error"))
                return "failed";
        return field_is(build, "state", "waiting") ? "pending" : "running";
}

static json_t *render_build(const json_t *build) {
        json_t *hash = field_is(build, "state", "ready")
                               ? json_sprintf("sha256:%s", field_text(build, "digest"))
                               : NULL;

        return json_merge(json_pick(build, "queued", "error", "failed_step", "created_at", "updated_at"),
                          json_pack("{sO sO ss so?}", "job_id", field(build, "id"), "template_name",
                                    field(build, "name"), "state", render_state(build), "content_hash",
                                    hash));
}

int handle_get_build(Call *call) {
        auto_json json_t *build = NULL;

        int r = build_load_of(&call->caller, call->name, &call->id, &build);
        return r < 0 ? r : call_reply(call, render_build(build));
}

int handle_start_build(Call *call) {
        json_t *given_tags = field(call->body, "publish_tags");
        auto_json json_t *tags = given_tags ? json_incref(given_tags) : json_pack("[s]", "latest");
        auto_json json_t *recipe = NULL, *resources = NULL, *build = NULL;

        int r = recipe_from_request(call->body, &recipe, &resources, &call->caller.fault);
        if (r < 0)
                return r;

        NewBuild wanted = {
                .template = call->name,
                .tags = tags,
                .description = field_text(field(field(call->body, "recipe"), "metadata"), "description"),
                .resources = resources,
        };
        r = build_submit(&call->caller, &wanted, recipe, &build);
        return r < 0 ? r : call_reply(call, render_build(build));
}

int handle_list_builds(Call *call) {
        auto_page PageRows page = {};
        PageRequest request;

        int r = page_begin(call, BY_ID, &request);
        if (r >= 0)
                r = builds_list(&call->caller, call->name, (BuildFilter) {}, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render_build);
}

int handle_delete_build(Call *call) {
        int r = build_delete(&call->caller, call->name, &call->id);

        return r < 0 ? r : call_reply_ok(call);
}

static json_t *render_line(const json_t *line) {
        return json_pick(line, "sequence", "level", "step", "message", "created_at");
}

/* Returns 1 once the whole log has been sent. The build is read before its lines: if it had ended by then, no
 * line can follow those that are read here. */
static int send_lines(Sse *sse, Waiter *watcher, int64_t *sequence) {
        auto_json json_t *build = NULL, *lines = NULL;
        Call *call = sse->call;

        int r = build_load_of(&call->caller, call->name, &call->id, &build);
        if (r >= 0)
                r = build_log_read(&call->caller, build, *sequence, LINES_PER_QUERY, &lines);
        if (r < 0)
                return r;

        for_each_item(line, lines) {
                *sequence = field_int(line, "sequence");
                sse_send(sse, "log", *sequence, render_line(line));
        }
        if (r == LINES_PER_QUERY) {
                watcher->signalled = true; /* There may be more lines, so the stream must not wait. */
                return 0;
        }
        if (!build_has_ended(build))
                return 0;

        sse_send(sse, "finished", SSE_NO_ID, render_build(build));
        return 1;
}

static int stream_log(Call *call) {
        auto_sse Sse sse = {};
        auto_waiter Waiter watcher;
        int64_t sequence;

        waiter_join(&watcher, &call->caller.service->watchers, call->id.text);
        int r = sse_last_event_id(call, &sequence);
        if (r >= 0)
                r = sse_reserve(&sse, call, call->id.text);
        if (r < 0)
                return r;

        sse_begin(&sse);
        while ((r = send_lines(&sse, &watcher, &sequence)) == 0 && sse_await_change(&sse, &watcher))
                continue;
        return sse_end(&sse, r);
}

int handle_get_build_log(Call *call) {
        auto_json json_t *build = NULL;
        auto_page PageRows page = {};
        PageRequest request;

        int r = build_load_of(&call->caller, call->name, &call->id, &build);
        if (r < 0)
                return r;
        if (sse_is_wanted(call))
                return stream_log(call);

        r = page_begin(call, BY_SEQUENCE, &request);
        if (r >= 0)
                r = build_log_list(&call->caller, build, &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render_line);
}
