/* metrics.c: gathers the metrics from the daemons and the database. */
#include "lib/service/node/metrics.h"

#include "lib/base/metrics.h"
#include "lib/base/version.h"
#include "lib/ipc/ipc.h"

#define DAEMON_TIMEOUT (2 * SEC)

static const struct {
        const char *name, *address, *method;
} daemons[] = {
        { "worker", WORKER_ADDRESS, WORKER_METHOD("GetMetrics") },
        { "egress", EGRESS_ADDRESS, EGRESS_METHOD("GetMetrics") },
};

/* Each of these gives samples: a name, the labels and a value. */
#define NODE_SAMPLES                                                                                         \
        "SELECT name, format('node=\"%s\"', id), value FROM node_status, LATERAL (VALUES "                   \
        " ('space_node_ready', (ready AND alive)::integer::bigint), "                                        \
        " ('space_capacity_cpus', vcpu), "                                                                   \
        " ('space_allocated_cpus', used_vcpu), "                                                             \
        " ('space_capacity_memory_bytes', memory_mib << 20), "                                               \
        " ('space_allocated_memory_bytes', used_memory_mib << 20), "                                         \
        " ('space_capacity_disk_bytes', disk_mib << 20), "                                                   \
        " ('space_allocated_disk_bytes', used_disk_mib << 20)) AS each (name, value)"

#define STORAGE_SAMPLES                                                                                      \
        "SELECT name, format('node=\"%s\"', id), value "                                                     \
        "FROM pool_status JOIN node_status ON id = node_id, LATERAL (VALUES "                                \
        " ('space_storage_size_bytes', size_mib << 20), "                                                    \
        " ('space_storage_free_bytes', free_mib << 20), "                                                    \
        " ('space_storage_reserve_bytes', reserve_mib << 20), "                                              \
        " ('space_storage_low', is_low::integer::bigint), "                                                  \
        " ('space_storage_held_vms', held_vms), "                                                            \
        " ('space_storage_crowders', coalesce(cardinality(crowded_by), 0)), "                                \
        " ('space_pool_free_bytes', free_mib << 20), "                                                       \
        " ('space_state_size_bytes', state_size_mib << 20), "                                                \
        " ('space_state_free_bytes', state_free_mib << 20)) AS each (name, value) WHERE value IS NOT NULL"

/* The usual states have a series even while no sandbox is in them. */
#define SANDBOX_SAMPLES                                                                                      \
        "SELECT 'space_sandboxes', format('state=\"%s\"', state), sum(one)::bigint FROM ("                   \
        " SELECT state, 1 FROM sandboxes WHERE state <> 'deleted' AND is_visible(api) UNION ALL "            \
        " SELECT unnest('{creating,running,paused,suspended,stopped,failed}'::text[]), 0"                    \
        ") AS each (state, one) GROUP BY state"

#define BACKLOG_SAMPLES                                                                                      \
        "SELECT 'space_operations_pending', '', count(*) FROM operations WHERE completed_at IS NULL "        \
        "UNION ALL SELECT 'space_webhooks_failing', '', count(id) FROM webhooks WHERE failures > 0"

/* A warm pool's name has no character that a label would have to escape. */
#define WARM_POOL_SAMPLES                                                                                    \
        "SELECT 'space_warm_pool_size', format('pool=\"%s\"', name), size FROM warm_pools "                  \
        "UNION ALL SELECT 'space_warm_pool_ready', format('pool=\"%s\"', name), "                            \
        " (SELECT count(*) FROM spares WHERE pool = name AND stage IN ('restored', 'active')) "              \
        "FROM warm_pools"

/* As many nodes of the present average size as would leave a fifth of each resource unpromised. */
#define SCALING_SAMPLE                                                                                       \
        "SELECT 'space_nodes_wanted', '', greatest(1, ceil(greatest(sum(used_vcpu) / nullif(avg(vcpu), 0), " \
        " sum(used_memory_mib) / nullif(avg(memory_mib), 0), "                                               \
        " sum(used_disk_mib) / nullif(avg(disk_mib), 0)) / 0.8))::bigint FROM node_status"

#define SELECT_GAUGES                                                                                        \
        "SELECT jsonb_object_agg(name, series) AS gauges FROM ("                                             \
        " SELECT name, jsonb_object_agg(labels, value) AS series "                                           \
        " FROM (" NODE_SAMPLES " UNION ALL " STORAGE_SAMPLES " UNION ALL " SANDBOX_SAMPLES                   \
        "  UNION ALL " BACKLOG_SAMPLES " UNION ALL " WARM_POOL_SAMPLES " UNION ALL " SCALING_SAMPLE          \
        ") AS samples (name, labels, value) "                                                                \
        " GROUP BY name) AS families"

json_t *metrics_gather(Service *service) {
        auto_json json_t *row = NULL;
        json_t *sources = json_pack("{so}", "api", metrics_so_far());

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
