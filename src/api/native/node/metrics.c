/* metrics.c: the route /metrics, in Prometheus's text format. */
#include "lib/base/metrics.h"

#include "api/native/node/handlers.h"
#include "lib/service/node/metrics.h"

/* clang-format off */
static const struct {
        const char *name, *type, *help;
} families[] = {
        { "space_build_info",                 "gauge",     "The release that runs." },
        { "space_up",                         "gauge",     "Whether a daemon answered this scrape." },
        { "space_node_ready",                 "gauge",     "Whether the node can run sandboxes." },
        { "space_nodes_wanted",               "gauge",     "Nodes that would hold what is promised, with a fifth to spare." },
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
        { "space_pool_free_bytes",            "gauge",     "The same as space_storage_free_bytes." },
        { "space_storage_crowders",           "gauge",     "Organizations that hold so much of the storage pool that they get no more." },
        { "space_state_size_bytes",           "gauge",     "The size of the file system that has the database." },
        { "space_state_free_bytes",           "gauge",     "What the file system that has the database can still take." },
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
        { "space_awaited_round_trips_total",  "counter",   "Round trips to the database that requests made before their answers began." },
        { "space_cache_lookups_total",        "counter",   "Lookups of keys, tokens and sandboxes, by whether memory answered them." },
        { "space_api_errors_total",           "counter",   "Requests that were refused or failed, by error code." },
        { "space_activity_dropped_total",     "counter",   "Entries of the activity record that could not be queued or stored." },
};
/* clang-format on */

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

/* A series names its daemon, because two daemons may count the same thing and each restarts from zero by
 * itself. The gauges belong to no daemon. */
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

int handle_get_metrics(Call *call) {
        auto_json json_t *sources = metrics_gather(call->caller.service);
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
