/* status.c: the node's status, and the probes of a load balancer. */
#include "api/native/handlers.h"
#include "lib/base/version.h"
#include "lib/host/jail.h"
#include "lib/rack/rack.h"

static json_t *render_node(const json_t *row, bool for_admin) {
        bool ready = field_bool(row, "ready") && field_bool(row, "alive");
        json_t *node = json_merge(
                json_pick(row, "id", "driver", "driver_reason"),
                json_pack("{sb sb}", "ready", ready, "hardware_isolation",
                          field_bool(row, "ready") && STR_IN_SET(field_text(row, "driver"),
                                                                 DRIVER_FIRECRACKER, DRIVER_QEMU_KVM)));
        if (!for_admin)
                return node;

        return json_merge(node,
                          json_pack("{so s{sO sO sO}}", "capacity",
                                    json_pick(row, "vcpu", "memory_mib", "disk_mib"), "allocated", "vcpu",
                                    field(row, "used_vcpu"), "memory_mib", field(row, "used_memory_mib"),
                                    "disk_mib", field(row, "used_disk_mib")));
}

int handle_get_status(Call *call) {
        auto_json json_t *rows = NULL, *nodes = json_array();
        bool ready = false;

        int r = db_rows(call->caller.service->db, &rows, SQL("SELECT * FROM node_status ORDER BY id"));
        if (r < 0)
                return r;

        for (size_t i = 0; i < json_array_size(rows); i++) {
                if (json_array_append_new(
                            nodes, render_node(json_array_get(rows, i), call->caller.principal.is_admin)) < 0)
                        return -ENOMEM;
                ready |= field_bool(json_array_get(nodes, i), "ready");
        }
        return call_reply(
                call, json_pack("{ss sb sO}", "version", release_version(), "ready", ready, "nodes", nodes));
}

int handle_get_health(Call *call) {
        return call_reply_ok(call);
}

/* It needs no key, so why a driver does not work is for /v1/status to say. */
int handle_get_readiness(Call *call) {
        auto_json json_t *best = NULL;

        int r = db_row(
                call->caller.service->db, &best,
                SQL("SELECT pool_is_low(id) AS is_low FROM nodes WHERE ready AND is_alive(nodes) "
                    " AND NOT EXISTS (SELECT FROM nodes WHERE id = $1 AND removed_at IS NOT NULL) ORDER BY is_low LIMIT 1",
                    rack_own_node()));

        if (r == 0)
                return fail(&call->caller.fault, FAULT_UNAVAILABLE,
                            "the node cannot run sandboxes; GET /v1/status says why");
        if (field_bool(best, "is_low")) {
                fault_set(&call->caller.fault, FAULT_FULL,
                          "the node's storage is full, so it starts no sandboxes and holds those that write");
                fault_add_detail(&call->caller.fault, "reason", HELD_REASON);
                return FAULTED;
        }
        return r < 0 ? r : call_reply_ok(call);
}
