/* status.c: reads the status that each node's worker keeps in the database. */
#include "lib/service/node/status.h"

#include "lib/host/jail.h"
#include "lib/rack/rack.h"

int node_status_list(Caller *caller, json_t **rows) {
        return db_rows(caller->service->db, rows, SQL("SELECT * FROM node_status ORDER BY id"));
}

bool node_is_ready(const json_t *status) {
        return field_bool(status, "ready") && field_bool(status, "alive");
}

bool node_has_hardware_isolation(const json_t *status) {
        return field_bool(status, "ready") &&
               STR_IN_SET(field_text(status, "driver"), DRIVER_FIRECRACKER, DRIVER_QEMU_KVM);
}

int node_check_readiness(Caller *caller) {
        auto_json json_t *best = NULL;

        /* A node that has been removed from its rack is never ready, whatever the others can do. */
        int r = db_row(caller->service->db, &best,
                       SQL("SELECT pool_is_low(id) AS is_low FROM nodes WHERE ready AND is_alive(nodes) "
                           " AND NOT EXISTS (SELECT FROM nodes WHERE id = $1 AND removed_at IS NOT NULL) "
                           "ORDER BY is_low LIMIT 1",
                           rack_own_node()));
        if (r < 0)
                return r;
        if (r == 0)
                return fail(&caller->fault, FAULT_UNAVAILABLE,
                            "the node cannot run sandboxes; GET /v1/status says why");
        if (!field_bool(best, "is_low"))
                return 0;

        fault_set(&caller->fault, FAULT_FULL,
                  "the node's storage is full, so it starts no sandboxes and holds those that write");
        fault_add_detail(&caller->fault, "reason", HELD_REASON);
        return FAULTED;
}
