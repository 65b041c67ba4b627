/* listing.c: the routes that describe sandboxes. */
#include "lib/service/sandbox/listing.h"
#include "api/e2b/network/handlers.h"
#include "api/e2b/network/sealing.h"
#include "api/e2b/sandbox/handlers.h"
#include "api/e2b/target.h"
#include "lib/base/text.h"
#include "lib/http/header.h"
#include "lib/model/idle_policy.h"
#include "lib/service/access/tokens.h"
#include "lib/service/guest/guest_call.h"

#define NO_END "9999-01-01T00:00:00Z"

/* With no wildcard DNS, Python's URLs still work: "<port>-<id>.x" becomes the user of a login. Node refuses
 * such URLs, and no name under an address can resolve, so the name in its error says what is missing. */
static json_t *domain_for(const Call *call) {
        const Service *service = call->caller.service;
        const HttpRequest *http = call->http;

        if (startswith(http_header(http, "user-agent"), "e2b-python-sdk/"))
                return request_sandbox_domain(service, http) ?: json_sprintf("x@%s", request_host(http));
        return request_browser_domain(service, http)
                       ?: json_string(request_host_is_address(http) ? "set-sandbox-domain-on-the-node.invalid"
                                                                    : request_host(http));
}

static json_t *render_identity(const Sandbox *sandbox) {
        return json_pack("{so ss ss ss ss}", "sandboxID", e2b_id(sandbox->id.text), "templateID",
                         sandbox->template, "alias", sandbox->template, "clientID", "space", "envdVersion",
                         ENVD_VERSION);
}

int e2b_render_connection(Call *call, const Sandbox *sandbox, json_t *token, json_t **ret) {
        bool is_private = sandbox->kind != SANDBOX_E2B ||
                          json_is_false(field(sandbox->e2b_network, "allowPublicTraffic"));
        auto_json json_t *access = json_pack("{ss}", "id", sandbox->id.text), *traffic = json_copy(access);

        int r = token ? 0 : token_issue(&call->caller, TOKEN_ACCESS, access);
        if (r >= 0 && is_private)
                r = token_issue(&call->caller, TOKEN_TRAFFIC, traffic);
        if (r < 0)
                return r;

        *ret = json_merge(render_identity(sandbox),
                          json_pack("{so sO* sO?}", "domain", domain_for(call), "envdAccessToken",
                                    token ?: field(access, "token"), "trafficAccessToken",
                                    field(traffic, "token")));
        return *ret ? 0 : -ENOMEM;
}

static json_t *render_mounts(const Sandbox *sandbox) {
        json_t *mounts = json_array();

        for_each_item(mount, sandbox->volumes)
                json_array_append_new(mounts, json_pick(mount, "name", "path"));
        return mounts;
}

static json_t *render_end(const Sandbox *sandbox) {
        if (!sandbox_will_run(sandbox))
                return time_to_json(sandbox->updated_at);
        return sandbox->ends_at == NEVER ? json_string(NO_END) : time_to_json(sandbox->ends_at);
}

static json_t *render_summary(const Sandbox *sandbox) {
        bool is_saved = IS_ONE_OF(sandbox->state, STATE_SUSPENDED, STATE_STOPPED);

        /* clang-format off */
        return json_merge(render_identity(sandbox), json_pack("{ss so so sI sI sI sO sO? so so}",
                "state", sandbox_will_run(sandbox) ? "running" : "paused",
                "startedAt", time_to_json(sandbox->started_at == NEVER ? sandbox->created_at : sandbox->started_at),
                "endAt", render_end(sandbox),
                "cpuCount", (json_int_t) sandbox->shape.vcpu,
                "memoryMB", (json_int_t) sandbox->shape.memory_mib,
                "diskSizeMB", (json_int_t) sandbox->shape.disk_mib,
                "metadata", sandbox->metadata,
                "pausedRetentionSeconds", field(sandbox->lifetime, "paused_seconds"),
                "expiresAt", time_to_json(is_saved ? sandbox->ends_at : NEVER),
                "volumeMounts", render_mounts(sandbox)));
        /* clang-format on */
}

int e2b_get_sandbox(Call *call) {
        auto_sandbox Sandbox sandbox = {};
        json_t *connection = NULL;

        int r = e2b_load_sandbox(call, &sandbox);
        if (r >= 0)
                r = e2b_open_rules(call, sandbox.row);
        if (r >= 0)
                r = e2b_render_connection(call, &sandbox, NULL, &connection);
        if (r < 0)
                return r;

        auto_json json_t *has_internet = json_incref(field(sandbox.e2b_network, "allow_internet_access"));
        json_object_del(sandbox.e2b_network, "allow_internet_access");

        /* clang-format off */
        return e2b_reply(call, json_merge(json_merge(render_summary(&sandbox), connection), json_pack("{sO? sO* ss* s{sb ss}}",
                "allowInternetAccess", has_internet,
                "network", sandbox.e2b_network,
                "pauseMode", sandbox.state == STATE_SUSPENDED ? "full" : sandbox.state == STATE_STOPPED ? "filesystem" : NULL,
                "lifecycle",
                        "autoResume", idle_policy_wakes(sandbox.auto_lifecycle, false),
                        "onTimeout", field_is(sandbox.lifetime, "action", "delete") ? "kill" : "pause")));
        /* clang-format on */
}

static json_t *render_listed(const Call *, const json_t *row) {
        auto_sandbox Sandbox sandbox = {};

        return sandbox_decode(row, &sandbox) < 0 ? NULL : render_summary(&sandbox);
}

static int list_sandboxes(Call *call, const char *states) {
        const char *since = http_query(call->http, "startedAfter"), *order = http_query(call->http, "order");
        auto_json json_t *metadata = json_object(),
                         *template = json_string(http_query(call->http, "template"));
        auto_page PageRows page = {};
        PageRequest request;
        SandboxFilter filter = {
                .wants_awake = !states || token_is_listed(states, "running"),
                .wants_asleep = !states || token_is_listed(states, "paused"),
                .metadata = metadata,
                .template = json_string_value(template),
                .is_oldest_first = streq(order, "asc"),
        };

        if ((!filter.wants_awake && !filter.wants_asleep) || (order && !STR_IN_SET(order, "asc", "desc")) ||
            (since && timestamp_parse(since, &filter.started_after) < 0))
                return fail(
                        &call->caller.fault, FAULT_INVALID,
                        "state must be running or paused, order asc or desc, and startedAfter a time in RFC 3339");

        int r = e2b_page_begin(call, &request);
        if (r >= 0)
                r = e2b_metadata_parse(http_query(call->http, "metadata"), metadata, &call->caller.fault);
        if (r >= 0)
                r = sandboxes_search(&call->caller, &filter, &request, &page);
        return r < 0 ? r : e2b_page_reply_rows(call, &page, render_listed);
}

int e2b_list_sandboxes(Call *call) {
        return list_sandboxes(call, http_query(call->http, "state"));
}

int e2b_list_running_sandboxes(Call *call) {
        return list_sandboxes(call, "running");
}

static json_t *render_sample(const json_t *sample, const Sandbox *sandbox) {
        /* clang-format off */
return json_pack("{so sI sI sf sI sI sI sI sI}",
        "timestamp", guest_time(sample, "time_usec"),
        "timestampUnix", (json_int_t) (field_int(sample, "time_usec") / SEC),
        "cpuCount", (json_int_t) sandbox->shape.vcpu,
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
        auto_sandbox Sandbox sandbox = {};
        auto_json json_t *reply = NULL, *samples = json_array();
        int64_t start = 0, end = INT64_MAX;

        int r = e2b_query_number(call, "start", 0, INT64_MAX, &start);
        if (r >= 0)
                r = e2b_query_number(call, "end", 0, INT64_MAX, &end);
        if (r >= 0)
                r = e2b_load_sandbox(call, &sandbox);
        if (r >= 0 && sandbox.state == STATE_RUNNING)
                r = guest_call(&call->caller, &call->sandbox, USE_LOOK, "metrics", NULL, &sandbox, &reply);
        if (r < 0)
                return r;

        for_each_item(sample, field(reply, "samples"))
                if (field_int(sample, "time_usec") / SEC >= start &&
                    field_int(sample, "time_usec") / SEC <= end)
                        json_array_append_new(samples, render_sample(sample, &sandbox));
        return e2b_reply(call, TAKE_PTR(samples));
}
