/* metrics.c: /metrics, in Prometheus's text format. Each daemon counts for itself, and the database has the
 * gauges. */
#include "lib/base/metrics.h"

#include "api/native/handlers.h"
#include "lib/base/version.h"
#include "lib/ipc/ipc.h"

#define DAEMON_TIMEOUT (2 * SEC)

/* clang-format off */
static const struct {
        const char *name, *type, *help;
} families[] = {
        { "space_build_info",                 "gauge",     "The release that runs." },
        { "space_up",                         "gauge",     "Whether a daemon answered this scrape." },
        { "space_node_ready",                 "gauge",     "Whether the node can run sandboxes." },
        { "space_sandboxes",                  "gauge",     "Sandboxes by state." },
        { "space_operations_pending",         "gauge",     "Operations that have not ended." },
        { "space_capacity_cpus",              "gauge",     "vCPUs that the node may promise." },
        { "space_allocated_cpus",             "gauge",     "vCPUs that the node has promised." },
        { "space_capacity_memory_bytes",      "gauge",     "Memory that the node may promise." },
        { "space_allocated_memory_bytes",     "gauge",     "Memory that the node has promised." },
        { "space_capacity_disk_bytes",        "gauge",     "Disk space that the node may promise." },
        { "space_allocated_disk_bytes",       "gauge",     "Disk space that the node has promised." },
        { "space_storage_size_bytes",         "gauge",     "The size of the node's storage pool." },
        { "space_storage_free_bytes",         "gauge",     "What the storage pool can still take." },
        { "space_storage_reserve_bytes",      "gauge",     "The part of the storage pool that new work must leave free." },
        { "space_storage_low",                "gauge",     "Whether the storage pool has less than its reserve left." },
        { "space_storage_held_vms",           "gauge",     "VMs that are held until the storage pool has room." },
        { "space_warm_pool_size",             "gauge",     "VMs that a pool should have." },
        { "space_warm_pool_ready",            "gauge",     "VMs that a pool has ready." },
        { "space_webhooks_failing",           "gauge",     "Webhooks whose last delivery failed." },
        { "space_operation_duration_seconds", "histogram", "From an operation's acceptance to its end." },
        { "space_operation_failures_total",   "counter",   "Operations that failed." },
        { "space_creates_total",              "counter",   "Creates, by what they began with: a warm VM, a prestarted VMM, or nothing." },
        { "space_vm_exits_total",             "counter",   "VMs that ended without being told to." },
        { "space_egress_decisions_total",     "counter",   "What the gateways allowed, denied, or failed to reach." },
        { "space_egress_bytes_total",         "counter",   "Bytes that the gateways carried, both ways." },
        { "space_http_requests_total",        "counter",   "Requests to the APIs." },
        { "space_api_errors_total",           "counter",   "Requests that were refused or failed, by error code." },
};

static const struct {
        const char *name, *address, *method;
} daemons[] = {
        { "worker", WORKER_ADDRESS, WORKER_METHOD("GetMetrics") },
        { "egress", EGRESS_ADDRESS, EGRESS_METHOD("GetMetrics") },
};
/* clang-format on */

/* In the form of metrics_so_far(). A pool's name needs no escapes. */
#define SELECT_GAUGES                                                                                                                  \
        "SELECT jsonb_object_agg(name, series) AS gauges FROM (SELECT name, jsonb_object_agg(labels, value) AS series FROM ("          \
        " SELECT name, format('node=\"%s\"', id), value FROM node_status, LATERAL (VALUES "                                            \
        "  ('space_node_ready', (ready AND alive)::integer::bigint), "                                                                 \
        "  ('space_capacity_cpus', vcpu), ('space_allocated_cpus', used_vcpu), "                                                       \
        "  ('space_capacity_memory_bytes', memory_mib << 20), ('space_allocated_memory_bytes', used_memory_mib << 20), "               \
        "  ('space_capacity_disk_bytes', disk_mib << 20), ('space_allocated_disk_bytes', used_disk_mib << 20)) AS each (name, value) " \
        " UNION ALL SELECT name, format('node=\"%s\"', id), value FROM pool_status JOIN node_status ON id = node_id, LATERAL (VALUES " \
        "  ('space_storage_size_bytes', size_mib << 20), ('space_storage_free_bytes', free_mib << 20), "                               \
        "  ('space_storage_reserve_bytes', reserve_mib << 20), ('space_storage_low', is_low::integer::bigint), "                       \
        "  ('space_storage_held_vms', held_vms)) AS each (name, value) "                                                               \
        " UNION ALL SELECT 'space_sandboxes', format('state=\"%s\"', state), sum(one)::bigint FROM ("                                  \
        "  SELECT state, 1 FROM sandboxes WHERE state <> 'deleted' AND is_visible(api) UNION ALL "                                     \
        "  SELECT unnest('{creating,running,paused,suspended,stopped,failed}'::text[]), 0) AS each (state, one) GROUP BY state "       \
        " UNION ALL SELECT 'space_operations_pending', '', count(*) FROM operations WHERE completed_at IS NULL "                       \
        " UNION ALL SELECT 'space_webhooks_failing', '', count(id) FROM webhooks WHERE failures > 0 "                                  \
        " UNION ALL SELECT 'space_warm_pool_size', format('pool=\"%s\"', name), size FROM warm_pools "                                 \
        " UNION ALL SELECT 'space_warm_pool_ready', format('pool=\"%s\"', name), "                                                     \
        "  (SELECT count(*) FROM spares WHERE pool = name AND stage IN ('restored', 'active')) FROM warm_pools"                        \
        ") AS samples (name, labels, value) GROUP BY name) AS families"

static int write_histogram(Buffer *out, const char *name, const char *labels, const json_t *counts) {
        long long total = json_integer_value(json_array_get(counts, METRIC_BUCKETS));
        int r = 0;

        for (size_t i = 0; r >= 0 && i < METRIC_BUCKETS; i++)
                r = buffer_printf(out, "%s_bucket{%s,le=\"%g\"} %lld\n", name, labels,
                                  (double) metric_bounds[i] / SEC,
                                  json_integer_value(json_array_get(counts, i)));
        return r < 0 ? r
                     : buffer_printf(out,
                                     "%s_bucket{%s,le=\"+Inf\"} %lld\n%s_sum{%s} %.6f\n%s_count{%s} %lld\n",
                                     name, labels, total, name, labels,
                                     json_number_value(json_array_get(counts, METRIC_BUCKETS + 1)) / SEC,
                                     name, labels, total);
}

/* Two daemons may count the same thing, and each restarts from zero by itself. So a series names its daemon.
 */
static int write_series(Buffer *out, const char *name, const char *daemon, json_t *series) {
        const char *own;
        json_t *value;
        int r = 0;

        json_object_foreach(series, own, value) {
                const char *labels =
                        daemon[0] ? FORMAT("daemon=\"%s\"%s%s", daemon, own[0] ? "," : "", own) : own;

                if (r >= 0)
                        r = json_is_array(value) ? write_histogram(out, name, labels, value)
                            : labels[0]          ? buffer_printf(out, "%s{%s} %lld\n", name, labels,
                                                                 json_integer_value(value))
                                        : buffer_printf(out, "%s %lld\n", name, json_integer_value(value));
        }
        return r;
}

/* By daemon, and under "" the gauges. What does not answer is left out. */
static json_t *gather(Service *service) {
        auto_json json_t *row = NULL;
        json_t *sources = json_pack("{sO}", "api", metrics_so_far());

        int r = db_row(service->db, &row, SQL(SELECT_GAUGES));
        json_t *up = json_pack("{si}", "daemon=\"postgresql\"", r > 0);

        for (size_t i = 0; i < ELEMENTSOF(daemons); i++) {
                auto_reply IpcReply reply = {};

                r = ipc_call(daemons[i].address, daemons[i].method, json_object(), after(DAEMON_TIMEOUT),
                             &reply, &(Fault) {});
                json_object_set(sources, daemons[i].name, reply.body);
                json_object_set_new(up, FORMAT("daemon=\"%s\"", daemons[i].name), json_integer(r >= 0));
        }

        json_t *gauges = json_pack("{so s{si}}", "space_up", up, "space_build_info",
                                   FORMAT("version=\"%s\"", release_version()), 1);
        json_object_update(gauges, field(row, "gauges"));
        return json_merge(sources, json_pack("{so}", "", gauges));
}

int handle_get_metrics(Call *call) {
        auto_json json_t *sources = gather(call->caller.service);
        auto_buffer Buffer text = {};
        int r = sources ? 0 : -ENOMEM;

        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(families); i++) {
                const char *name = families[i].name, *daemon;
                json_t *metrics;

                r = buffer_printf(&text, "# HELP %s %s\n# TYPE %s %s\n", name, families[i].help, name,
                                  families[i].type);
                json_object_foreach(sources, daemon, metrics)
                        r = r < 0 ? r : write_series(&text, name, daemon, field(metrics, name));
        }
        if (r >= 0)
                http_respond_text(call->http, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
        return r;
}
