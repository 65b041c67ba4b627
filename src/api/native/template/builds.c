/* builds.c: the routes that build templates. */
#include "api/native/handlers.h"
#include "api/native/page.h"
#include "api/native/sse.h"
#include "api/native/template/recipe.h"
#include "api/transfer/blobs.h"
#include "lib/service/network/egress.h"
#include "lib/service/network/references.h"
#include "lib/service/template/templates.h"

#define LINES_PER_QUERY 256
#define SELECT_LINES                                                                                         \
        "SELECT sequence, level, step, message, created_at FROM build_logs WHERE build_id = $1 AND sequence > coalesce($2::bigint, 0) ORDER BY sequence LIMIT $3"

static json_t *render_build(const json_t *row) {
        const char *state = field_text(row, "state");
        bool is_ready = streq(state, "ready");

        /* clang-format off */
return json_merge(json_pick(row, "error", "failed_step", "created_at", "updated_at"), json_pack("{sO sO ss so?}",
        "job_id", field(row, "id"),
        "template_name", field(row, "name"),
        "state", is_ready ? "succeeded" : streq(state, "error") ? "failed" : streq(state, "waiting") ? "pending" : "running",
        "content_hash", is_ready ? json_sprintf("sha256:%s", field_text(row, "digest")) : NULL));
        /* clang-format on */
}

static int load_build(Call *call, json_t **row) {
        int r = build_load(&call->caller, call->id.text, row);

        return r >= 0 && !field_is(*row, "name", call->name)
                       ? fail(&call->caller.fault, FAULT_NOT_FOUND, "the template has no such build")
                       : r;
}

int handle_get_build(Call *call) {
        auto_json json_t *row = NULL;

        int r = load_build(call, &row);
        return r < 0 ? r : call_reply(call, render_build(row));
}

int handle_start_build(Call *call) {
        Caller *caller = &call->caller;
        auto_json json_t *recipe = NULL, *resources = NULL, *template = NULL;
        auto_json json_t *tags = field(call->body, "publish_tags")
                                         ? json_incref(field(call->body, "publish_tags"))
                                         : json_pack("[s]", "latest");
        const char *description = field_text(field(field(call->body, "recipe"), "metadata"), "description");

        int r = recipe_from_request(call->body, &recipe, &resources, &caller->fault);
        if (r >= 0)
                r = tags_check(caller, tags);
        if (r >= 0)
                r = network_policy_hold_references(caller, field(recipe, "network_policy"), "network_policy");
        if (r >= 0)
                r = template_ensure(caller, call->name, &template);
        if (r >= 0 && description)
                r = db_exec(caller->service->db,
                            SQL("UPDATE custom_templates SET description = $2 WHERE id = $1",
                                field_text(template, "id"), description));
        if (r >= 0)
                r = build_create(caller, template, tags, resources, &call->id);
        if (r >= 0)
                r = build_start(caller, call->id.text, recipe);
        return r < 0 ? r : handle_get_build(call);
}

int handle_list_builds(Call *call) {
        auto_json json_t *template = NULL;
        Page page;

        int r = page_begin(call, BY_ID, &page);
        if (r >= 0)
                r = template_load(&call->caller, call->name, &template);
        return r < 0 ? r
                     : page_reply(
                               call, &page,
                               SQL("SELECT id, $4::text AS name, state, digest, failed_step, error, created_at, updated_at FROM builds "
                                   "WHERE template_id = $1 AND ($2::uuid IS NULL OR id < $2) ORDER BY id DESC LIMIT $3",
                                   field_text(template, "id"), page.after, page.limit + 1,
                                   field_text(template, "name")),
                               render_build);
}

int handle_delete_build(Call *call) {
        auto_json json_t *row = NULL;

        int r = load_build(call, &row);
        if (r >= 0)
                r = db_exec(
                        call->caller.service->db,
                        SQL("DELETE FROM builds WHERE id = $1 RETURNING pg_notify('sandbox_changed', id::text)",
                            call->id.text));
        return r < 0 ? r : call_reply_ok(call);
}

static json_t *render_line(const json_t *row) {
        return json_incref((json_t *) row);
}

/* The build first: if it had ended by then, the lines read after it are all that there will be. Returns 1
 * then. */
static int send_lines(Sse *sse, Waiter *watcher, int64_t *sequence) {
        auto_json json_t *build = NULL, *lines = NULL;
        Call *call = sse->call;

        int r = load_build(call, &build);
        if (r >= 0)
                r = db_rows(call->caller.service->db, &lines,
                            SQL(SELECT_LINES, call->id.text, *sequence, LINES_PER_QUERY));
        for_each_item(line, lines)
                sse_send(sse, "log", *sequence = field_int(line, "sequence"), json_incref(line));
        watcher->signalled |= r == LINES_PER_QUERY;
        if (r < 0 || r == LINES_PER_QUERY || !STR_IN_SET(field_text(build, "state"), "ready", "error"))
                return MIN(r, 0);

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
        auto_json json_t *row = NULL;
        Page page;

        int r = load_build(call, &row);
        if (r < 0 || sse_is_wanted(call))
                return r < 0 ? r : stream_log(call);

        r = page_begin(call, BY_SEQUENCE, &page);
        return r < 0 ? r
                     : page_reply(call, &page, SQL(SELECT_LINES, call->id.text, page.after, page.limit + 1),
                                  render_line);
}

int handle_upload_blob(Call *call) {
        Db *db = call->caller.service->db;
        Uuid id = uuid_new();
        Digest hash = {};

        int r = db_exec(db,
                        SQL("INSERT INTO blobs (id, organization_id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                            id.text, organization_of(&call->caller)));
        if (r >= 0)
                r = blob_receive(&call->caller, call->http, id.text, &hash);
        if (r < 0) {
                (void) db_exec(db, SQL("UPDATE blobs SET expires_at = now() WHERE id = $1", id.text));
                return r;
        }

        /* If it was there already, the first copy stays, and lasts longer. */
        r = db_exec(
                db,
                SQL("WITH earlier AS (UPDATE blobs SET expires_at = greatest(expires_at, now() + interval '1 day') "
                    " WHERE organization_id = $3 AND hash = $2 AND id <> $1 AND ready AND expires_at > now() RETURNING id) "
                    "UPDATE blobs SET hash = $2, ready = true, expires_at = CASE WHEN EXISTS (SELECT FROM earlier) THEN now() ELSE expires_at END "
                    "WHERE id = $1",
                    id.text, hash.text, organization_of(&call->caller)));
        return r < 0 ? r : call_reply(call, json_pack("{ss}", "blob_sha256", hash.text));
}
