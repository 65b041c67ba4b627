/* listing.c: the routes that describe sandboxes. */
#include "api/e2b/handlers.h"
#include "api/e2b/network/secrets.h"
#include "api/e2b/target.h"
#include "lib/base/text.h"
#include "lib/http/header.h"
#include "lib/model/idle_policy.h"
#include "lib/model/store.h"
#include "lib/service/access/tokens.h"
#include "lib/service/guest/guest_call.h"

#define NO_END "9999-01-01T00:00:00Z"

/* With no wildcard DNS, Python's URLs still work: "<port>-<id>.x" becomes the user of a login. Node refuses
 * such URLs. */
static json_t *domain_for(const Call *call) {
        json_t *domain = request_sandbox_domain(call->caller.service, call->http);
        bool is_python = startswith(http_header(call->http, "user-agent"), "e2b-python-sdk/");

        return domain ? domain : json_sprintf("%s%s", is_python ? "x@" : "", request_host(call->http));
}

static json_t *render_identity(const json_t *row) {
        return json_pack("{so sO sO ss ss}", "sandboxID", e2b_id(field_text(row, "id")), "templateID",
                         field(row, "template"), "alias", field(row, "template"), "clientID", "space",
                         "envdVersion", ENVD_VERSION);
}

int e2b_render_connection(Call *call, const json_t *row, json_t **ret) {
        bool is_private = !field_is(row, "api", "e2b") ||
                          json_is_false(field(field(row, "e2b_network"), "allowPublicTraffic"));
        auto_json json_t *access = json_pick(row, "id"), *traffic = json_pick(row, "id");

        int r = token_issue(&call->caller, TOKEN_ACCESS, access);
        if (r >= 0 && is_private)
                r = token_issue(&call->caller, TOKEN_TRAFFIC, traffic);
        if (r < 0)
                return r;

        *ret = json_merge(render_identity(row),
                          json_pack("{so sO* sO?}", "domain", domain_for(call), "envdAccessToken",
                                    field(access, "token"), "trafficAccessToken", field(traffic, "token")));
        return *ret ? 0 : -ENOMEM;
}

static json_t *render_mounts(const json_t *row) {
        json_t *mounts = json_array();

        for_each_item(mount, field(row, "volumes"))
                json_array_append_new(mounts, json_pick(mount, "name", "path"));
        return mounts;
}

static json_t *render_listed(const Call *, const json_t *row) {
        bool runs = streq(sandbox_destination(row), "running"),
             is_saved = STR_IN_SET(field_text(row, "state"), "suspended", "stopped");

        /* clang-format off */
return json_merge(render_identity(row), json_pack("{ss ss ss sO sO sO sO sO? ss? so}",
        "state", runs ? "running" : "paused",
        "startedAt", field_text_or(row, "started_at", field_text(row, "created_at")),
        "endAt", runs ? field_text_or(row, "ends_at", NO_END) : field_text(row, "updated_at"),
        "cpuCount", field(row, "vcpu"),
        "memoryMB", field(row, "memory_mib"),
        "diskSizeMB", field(row, "disk_mib"),
        "metadata", field(row, "metadata"),
        "pausedRetentionSeconds", field(field(row, "lifetime"), "paused_seconds"),
        "expiresAt", is_saved ? field_text(row, "ends_at") : NULL,
        "volumeMounts", render_mounts(row)));
        /* clang-format on */
}

int e2b_get_sandbox(Call *call) {
        auto_json json_t *row = NULL, *connection = NULL;

        int r = e2b_load_sandbox(call, &row);
        if (r >= 0)
                r = e2b_open_rules(call, row);
        if (r >= 0)
                r = e2b_render_connection(call, row, &connection);
        if (r < 0)
                return r;

        json_t *network = field(row, "e2b_network");
        auto_json json_t *has_internet = json_incref(field(network, "allow_internet_access"));
        json_object_del(network, "allow_internet_access");

        /* clang-format off */
return e2b_reply(call, json_merge(json_merge(render_listed(call, row), TAKE_PTR(connection)), json_pack("{sO? sO* ss* s{sb ss}}",
        "allowInternetAccess", has_internet,
        "network", network,
        "pauseMode", field_is(row, "state", "suspended") ? "full" : field_is(row, "state", "stopped") ? "filesystem" : NULL,
        "lifecycle",
                "autoResume", idle_policy_wakes(field(row, "auto_lifecycle"), false),
                "onTimeout", field_is(field(row, "lifetime"), "action", "delete") ? "kill" : "pause")));
        /* clang-format on */
}

static int list_sandboxes(Call *call, const char *states) {
        const char *since = http_query(call->http, "startedAfter"), *order = http_query(call->http, "order");
        auto_json json_t *metadata = json_object(),
                         *template = json_string(http_query(call->http, "template"));
        bool wants_running = !states || token_is_listed(states, "running"),
             wants_paused = !states || token_is_listed(states, "paused");
        usec_t started_after = 0;
        E2bPage page;

        if ((!wants_running && !wants_paused) || (order && !STR_IN_SET(order, "asc", "desc")) ||
            (since && timestamp_parse(since, &started_after) < 0))
                return fail(
                        &call->caller.fault, FAULT_INVALID,
                        "state must be running or paused, order asc or desc, and startedAfter a time in RFC 3339");

        int r = e2b_page_begin(call, &page);
        if (r >= 0)
                r = e2b_metadata_parse(http_query(call->http, "metadata"), metadata, &call->caller.fault);
        if (r < 0)
                return r;

        Timestamp earliest = timestamp_format(started_after);
        return e2b_page_reply(
                call, &page,
                SQL("SELECT * FROM (SELECT id, template, state, metadata, vcpu, memory_mib, disk_mib, lifetime, volumes, "
                    "  created_at, updated_at, started_at, ends_at, " PENDING_VERBS " FROM sandboxes "
                    " WHERE organization_id = $1 AND state <> 'deleted' AND api IN ('native', 'e2b')) AS own "
                    "WHERE state NOT IN ('deleting', 'failed') AND NOT pending ? 'delete' AND metadata @> $2 "
                    " AND CASE WHEN state IN ('pausing', 'paused', 'suspending', 'suspended', 'stopping', 'stopped') "
                    "  THEN $3::boolean ELSE $4::boolean END "
                    " AND template = coalesce($5, template) AND coalesce(started_at, created_at) > $6 "
                    " AND ($7::uuid IS NULL OR CASE WHEN $8 THEN (created_at, id) > (sandbox_created_at($7), $7) "
                    "  ELSE (created_at, id) < (sandbox_created_at($7), $7) END) "
                    "ORDER BY CASE WHEN $8 THEN (created_at, id) END, created_at DESC, id DESC LIMIT $9",
                    organization_of(&call->caller), metadata, wants_paused, wants_running,
                    json_string_value(template), earliest.text, page.after, streq(order, "asc"),
                    page.limit + 1),
                render_listed);
}

int e2b_list_sandboxes(Call *call) {
        return list_sandboxes(call, http_query(call->http, "state"));
}

int e2b_list_running_sandboxes(Call *call) {
        return list_sandboxes(call, "running");
}

static json_t *render_sample(const json_t *sample, const json_t *sandbox) {
        /* clang-format off */
return json_pack("{so sI sO sf sI sI sI sI sI}",
        "timestamp", guest_time(sample, "time_usec"),
        "timestampUnix", (json_int_t) (field_int(sample, "time_usec") / SEC),
        "cpuCount", field(sandbox, "vcpu"),
        "cpuUsedPct", (double) CLAMP(field_int(sample, "cpu_permille"), 0, 1000) / 10,
        "memUsed", (json_int_t) field_int(sample, "memory_used"),
        "memTotal", (json_int_t) field_int(sample, "memory_total"),
        "memCache", (json_int_t) field_int(sample, "memory_cached"),
        "diskUsed", (json_int_t) field_int(sample, "disk_used"),
        "diskTotal", (json_int_t) field_int(sample, "disk_total"));
        /* clang-format on */
}

/* The guest keeps the samples, so a paused sandbox has none to give. */
int e2b_get_metrics(Call *call) {
        auto_json json_t *row = NULL, *reply = NULL, *samples = json_array();
        int64_t start = 0, end = INT64_MAX;

        int r = e2b_query_number(call, "start", 0, INT64_MAX, &start);
        if (r >= 0)
                r = e2b_query_number(call, "end", 0, INT64_MAX, &end);
        if (r >= 0)
                r = e2b_load_sandbox(call, &row);
        if (r >= 0 && field_is(row, "state", "running"))
                r = guest_call(&call->caller, &call->sandbox, USE_LOOK, "metrics", NULL, &row, &reply);
        if (r < 0)
                return r;

        for_each_item(sample, field(reply, "samples"))
                if (field_int(sample, "time_usec") / SEC >= start &&
                    field_int(sample, "time_usec") / SEC <= end)
                        json_array_append_new(samples, render_sample(sample, row));
        return e2b_reply(call, TAKE_PTR(samples));
}
