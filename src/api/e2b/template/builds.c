/* builds.c: the routes that build templates. */
#include "api/e2b/handlers.h"
#include "api/e2b/template/recipe.h"
#include "api/transfer/blobs.h"
#include "lib/base/text.h"
#include "lib/service/access/tokens.h"
#include "lib/service/template/templates.h"

#define LINES_PER_REPLY 1000
#define UPLOADS_PREFIX "/templates/uploads/"

/* Room for the image itself, beside what must stay free. */
#define IMAGE_ROOM_MIB 8192

int e2b_create_build(Call *call) {
        const json_t *body = call->body;
        E2bName name = e2b_split_name(field_text_or(body, "name", field_text_or(body, "alias", "")));
        auto_json json_t *template = NULL, *tags = json_pack("[s*]", name.has_tag ? name.tag : NULL);
        auto_json json_t *resources = json_pack(
                "{sO* sO* so*}", "vcpu", field(body, "cpuCount"), "memory_mib", field(body, "memoryMB"),
                "disk_mib",
                field(body, "minFreeDiskMb") ? json_integer(IMAGE_ROOM_MIB + field_int(body, "minFreeDiskMb"))
                                             : NULL);
        Uuid build;

        json_array_extend(tags, field(body, "tags"));
        if (json_array_size(tags) == 0)
                json_array_append_new(tags, json_string(E2B_DEFAULT_TAG));

        int r = tags_check(&call->caller, tags);
        if (r >= 0)
                r = template_ensure(&call->caller, name.name, &template);
        if (r >= 0)
                r = build_create(&call->caller, template, tags, resources, &build);
        return r < 0 ? r
                     : e2b_reply(call,
                                 json_pack("{so ss s[s] s[s] sO sb}", "templateID",
                                           e2b_id(field_text(template, "id")), "buildID", build.text, "names",
                                           name.name, "aliases", name.name, "tags", tags, "public", false));
}

/* The URL is its own permission, since the SDKs send no key there. */
int e2b_offer_upload(Call *call) {
        const char *hash = FORMAT(E2B_BLOB_PREFIX "%s", call->second_name),
                   *organization = organization_of(&call->caller);
        Db *db = call->caller.service->db;
        auto_json json_t *row = NULL;
        Uuid id = uuid_new();

        int r = template_load(&call->caller, call->name, &row);
        int present =
                r < 0 ? r
                      : db_exec(db,
                                SQL("UPDATE blobs SET expires_at = greatest(expires_at, now() + interval '1 day') WHERE organization_id = $1 AND hash = $2 AND ready AND expires_at > now()",
                                    organization, hash));
        if (present < 0)
                return present;

        r = db_row(
                db, &row,
                SQL("SELECT id FROM blobs WHERE organization_id = $1 AND hash = $2 AND NOT ready AND expires_at > now() + interval '1 hour'",
                    organization, hash));
        if (r == 0)
                r = db_row(
                        db, &row,
                        SQL("INSERT INTO blobs (id, organization_id, hash) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET hash = $3 RETURNING id",
                            id.text, organization, hash));
        if (r >= 0)
                r = token_issue(&call->caller, TOKEN_UPLOAD, row);
        return r < 0 ? r
                     : e2b_reply(call, json_pack("{sb so}", "present", present > 0, "url",
                                                 json_sprintf("%s://%s" UPLOADS_PREFIX "%s/%s",
                                                              call->listener->is_tls ? "https" : "http",
                                                              request_host(call->http), field_text(row, "id"),
                                                              field_text(row, "token"))));
}

int e2b_authenticate_upload(Call *call) {
        Service *service = call->caller.service;
        auto_json json_t *token = NULL;
        Uuid id;

        int r = uuid_parse(call->name, &id) < 0
                        ? 0
                        : token_find(service, TOKEN_UPLOAD, call->second_name, id.text, &token);
        if (r > 0)
                r = db_exec(service->db,
                            SQL("SELECT FROM blobs WHERE id = $1 AND expires_at > now()", id.text));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_FORBIDDEN, "this upload URL is wrong, or has expired");
        return r < 0 ? r : token_admit(&call->caller, token);
}

int e2b_receive_upload(Call *call) {
        Db *db = call->caller.service->db;
        auto_waiter Waiter lock = {};
        auto_buffer Buffer piece = {};
        Uuid id;

        int r = uuid_parse(call->name, &id);
        if (r < 0)
                return r;

        /* Two builds may send the same files at once, and the first must not be written over. */
        waiter_lock(&lock, &call->caller.service->locks, id.text);
        r = db_exec(db, SQL("SELECT FROM blobs WHERE id = $1 AND ready", id.text));
        if (r == 0)
                r = blob_receive(&call->caller, call->http, id.text, &(Digest) {});
        while (r > 0)
                r = request_read_piece(&call->caller, call->http, &piece);
        if (r >= 0)
                r = db_exec(db, SQL("UPDATE blobs SET ready = true WHERE id = $1", id.text));
        return r < 0 ? r : e2b_reply_empty(call);
}

int e2b_start_build(Call *call) {
        auto_json json_t *row = NULL, *recipe = NULL;

        int r = build_load(&call->caller, call->second_name, &row);
        if (r >= 0)
                r = e2b_recipe_from_request(call->body, &recipe, &call->caller.fault);
        if (r >= 0)
                r = build_start(&call->caller, field_text(row, "id"), recipe);
        return r < 0 ? r : e2b_reply_empty(call);
}

/* A build's end is told only with its last lines, since the older SDKs stop asking then. */
int e2b_get_build_status(Call *call) {
        auto_json json_t *row = NULL, *lines = NULL;
        int64_t offset = 0;

        int r = e2b_query_number(call, "logsOffset", 0, INT32_MAX, &offset);
        if (r >= 0)
                r = build_load(&call->caller, call->second_name, &row);
        if (r >= 0)
                r = db_rows(
                        call->caller.service->db, &lines,
                        SQL("SELECT created_at AS timestamp, level, message, step FROM build_logs WHERE build_id = $1 AND sequence > $2 ORDER BY sequence LIMIT $3",
                            field_text(row, "id"), offset, LINES_PER_REPLY));
        if (r < 0)
                return r;

        /* clang-format off */
return e2b_reply(call, json_pack("{so sO ss s[] sO so*}",
        "templateID", e2b_id(field_text(row, "template_id")),
        "buildID", field(row, "id"),
        "status", r == LINES_PER_REPLY ? "building" : field_text(row, "state"),
        "logs",
        "logEntries", lines,
        "reason", json_pack("{sO sO}", "message", field(row, "error"), "step", field(row, "failed_step"))));
        /* clang-format on */
}

static json_t *render_build(const Call *, const json_t *row) {
        return json_merge(e2b_render_sizes(field(row, "sizes")),
                          json_pack("{sO sO sO sO sO}", "buildID", field(row, "id"), "status",
                                    field(row, "state"), "createdAt", field(row, "created_at"), "updatedAt",
                                    field(row, "updated_at"), "tags", field(row, "current_tags")));
}

/* NULL for no filter. */
static const char *list_in_query(const Call *call, const char *name) {
        const char *list = http_query(call->http, name);

        return text_is_made_of(list, LETTERS DIGITS "._-,", 1, 4096) ? list : NULL;
}

int e2b_list_builds(Call *call) {
        E2bName name = e2b_split_name(call->name);
        auto_json json_t *template = NULL;
        E2bPage page;

        int r = e2b_page_begin(call, &page);
        if (r >= 0)
                r = template_load(&call->caller, name.name, &template);
        return r < 0 ? r
                     : e2b_page_reply(
                               call, &page,
                               SQL("SELECT id, state, created_at, updated_at, coalesce(manifest, resources) - 'env' AS sizes, current_tags FROM builds, LATERAL ("
                                   " SELECT coalesce(jsonb_agg(tag), '[]') AS current_tags FROM template_tags WHERE build_id = id) AS own "
                                   "WHERE template_id = $1 AND coalesce(state = ANY (string_to_array($2, ',')), true) AND coalesce(current_tags ?| string_to_array($3, ','), true) "
                                   " AND ($4::uuid IS NULL OR id < $4) ORDER BY id DESC LIMIT $5",
                                   field_text(template, "id"), list_in_query(call, "statuses"),
                                   list_in_query(call, "tags"), page.after, page.limit + 1),
                               render_build);
}
