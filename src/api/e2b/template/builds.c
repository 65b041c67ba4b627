/* builds.c: the E2B routes that build templates. An SDK creates a build, uploads the files that its steps
 * copy, starts the build with its recipe, and then polls its status. */
#include "lib/service/template/builds.h"

#include "api/e2b/format.h"
#include "api/e2b/template/handlers.h"
#include "api/e2b/template/recipe.h"
#include "api/transfer/blobs.h"

#define LINES_PER_REPLY 1000
#define UPLOADS_PREFIX "/templates/uploads/"

/* An SDK says how much of the disk must stay free. This much is added for the image itself. */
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

        int r = build_prepare(&call->caller, &(NewBuild) { name.name, tags, .resources = resources },
                              &template, &build);
        return r < 0 ? r
                     : e2b_reply(call,
                                 json_pack("{so ss s[s] s[s] sO sb}", "templateID",
                                           e2b_id(field_text(template, "id")), "buildID", build.text, "names",
                                           name.name, "aliases", name.name, "tags", tags, "public", false));
}

/* The SDKs send no key with an upload, so its URL holds a token. */
int e2b_offer_upload(Call *call) {
        auto_json json_t *blob = NULL;

        int r = blob_offer(&call->caller, call->name, FORMAT(E2B_BLOB_PREFIX "%s", call->second_name), &blob);
        if (r < 0)
                return r;

        json_t *url =
                json_sprintf("%s://%s%s" UPLOADS_PREFIX "%s/%s", call->listener->is_tls ? "https" : "http",
                             request_host(call->http), e2b_has_prefix(call->http) ? E2B_PREFIX : "",
                             field_text(blob, "id"), field_text(blob, "token"));
        return e2b_reply(call, json_pack("{sb so}", "present", r > 0, "url", url));
}

int e2b_authenticate_upload(Call *call) {
        return blob_admit_uploader(&call->caller, call->name, call->second_name);
}

int e2b_receive_upload(Call *call) {
        Uuid id;

        int r = uuid_parse(call->name, &id);
        if (r >= 0)
                r = blob_fill(&call->caller, &id, blob_source_of_body(call->http));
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

static json_t *render_lines(const json_t *lines) {
        json_t *entries = json_array();

        for_each_item(line, lines)
                json_array_append_new(entries,
                                      json_merge(json_pack("{sO}", "timestamp", field(line, "created_at")),
                                                 json_pick(line, "level", "message", "step")));
        return entries;
}

int e2b_get_build_status(Call *call) {
        auto_json json_t *build = NULL, *lines = NULL;
        int64_t offset = 0;

        int r = e2b_query_number(call, "logsOffset", 0, INT32_MAX, &offset);
        if (r >= 0)
                r = build_load(&call->caller, call->second_name, &build);
        if (r >= 0)
                r = build_log_read(&call->caller, build, offset, LINES_PER_REPLY, &lines);
        if (r < 0)
                return r;

        /* The older SDKs stop asking once a build has ended, so its end is told only with its last lines. */
        const char *status = r == LINES_PER_REPLY ? "building" : field_text(build, "state");

        /* clang-format off */
        return e2b_reply(call, json_pack("{so sO ss s[] so so*}",
                "templateID", e2b_id(field_text(build, "template_id")),
                "buildID", field(build, "id"),
                "status", status,
                "logs",
                "logEntries", render_lines(lines),
                "reason", json_pack("{sO sO}", "message", field(build, "error"),
                                    "step", field(build, "failed_step"))));
        /* clang-format on */
}

static json_t *render_build(const Call *, const json_t *row) {
        return json_merge(e2b_render_sizes(field(row, "sizes")),
                          json_pack("{sO sO sO sO sO}", "buildID", field(row, "id"), "status",
                                    field(row, "state"), "createdAt", field(row, "created_at"), "updatedAt",
                                    field(row, "updated_at"), "tags", field(row, "current_tags")));
}

/* Gives a list with commas between its items. A parameter that is missing or malformed gives NULL. */
static const char *list_in_query(const Call *call, const char *name) {
        const char *list = http_query(call->http, name);

        return text_is_made_of(list, LETTERS DIGITS "._-,", 1, 4096) ? list : NULL;
}

int e2b_list_builds(Call *call) {
        BuildFilter filter = { list_in_query(call, "statuses"), list_in_query(call, "tags") };
        E2bName name = e2b_split_name(call->name);
        auto_page PageRows page = {};
        PageRequest request;

        int r = e2b_page_begin(call, &request);
        if (r >= 0)
                r = builds_list(&call->caller, name.name, filter, &request, &page);
        return r < 0 ? r : e2b_page_reply_rows(call, &page, render_build);
}
