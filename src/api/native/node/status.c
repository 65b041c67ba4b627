/* status.c: the routes for the nodes' status, and for the probes of a load balancer. */
#include "lib/service/node/status.h"

#include "api/native/node/handlers.h"
#include "lib/base/version.h"

json_t *render_node_room(const json_t *row) {
        return json_pack("{so s{sO? sO? sO?}}", "capacity", json_pick(row, "vcpu", "memory_mib", "disk_mib"),
                         "allocated", "vcpu", field(row, "used_vcpu"), "memory_mib",
                         field(row, "used_memory_mib"), "disk_mib", field(row, "used_disk_mib"));
}

static json_t *render_node(const json_t *row, bool with_room) {
        json_t *node = json_merge(json_pick(row, "id", "driver", "driver_reason"),
                                  json_pack("{sb sb}", "ready", node_is_ready(row), "hardware_isolation",
                                            node_has_hardware_isolation(row)));

        return with_room ? json_merge(node, render_node_room(row)) : node;
}

int handle_get_status(Call *call) {
        bool with_room = is_authorized(&call->caller.principal, ACTION_SEE_NODE_DETAILS), ready = false;
        auto_json json_t *rows = NULL, *nodes = json_array();

        int r = node_status_list(&call->caller, &rows);
        if (r < 0)
                return r;

        for_each_item(row, rows) {
                if (json_array_append_new(nodes, render_node(row, with_room)) < 0)
                        return -ENOMEM;
                ready |= node_is_ready(row);
        }
        return call_reply(
                call, json_pack("{ss sb sO}", "version", release_version(), "ready", ready, "nodes", nodes));
}

int handle_get_health(Call *call) {
        return call_reply_ok(call);
}

int handle_get_readiness(Call *call) {
        int r = node_check_readiness(&call->caller);

        return r < 0 ? r : call_reply_ok(call);
}
