/* rack_nodes.c: the routes that take a rack's nodes out of service, and back into it. */
#include "api/native/handlers.h"
#include "api/native/routes.h"
#include "lib/base/log.h"

int rack_list_nodes(Call *call, const char *only, json_t **rows) {
        return db_rows(
                call->caller.service->db, rows,
                SQL("SELECT id, name, address, version, node_state(nodes) AS state, is_cordoned AS cordoned, drain_problem, store_problem, "
                    " jsonb_build_object('vcpu', vcpu, 'memory_mib', memory_mib, 'disk_mib', disk_mib) AS capacity, "
                    " jsonb_build_object('vcpu', used_vcpu, 'memory_mib', used_memory_mib, 'disk_mib', used_disk_mib) AS allocated, "
                    " (SELECT count(*) FROM sandboxes WHERE node_id = nodes.id AND state <> 'deleted') AS sandboxes, "
                    " (SELECT count(*) FROM volumes WHERE node_id = nodes.id AND deleted_at IS NULL) AS volumes, "
                    " (SELECT count(*) FROM unstored_snapshots WHERE node_id = nodes.id) AS unstored_snapshots "
                    "FROM nodes JOIN node_use USING (id) WHERE removed_at IS NULL AND id = coalesce($1, id) ORDER BY lock_key",
                    only));
}

static int load_node(Call *call, json_t **row) {
        auto_json json_t *rows = NULL;

        int r = rack_require(call);
        if (r >= 0)
                r = rack_list_nodes(call, call->id.text, &rows);
        if (r == 0)
                return fail(&call->caller.fault, FAULT_NOT_FOUND, "there is no such node");

        json_decref(*row);
        *row = json_incref(json_array_get(rows, 0));
        return MIN(r, 0);
}

static int reply_with_node(Call *call, int result) {
        json_t *node = NULL;

        int r = result < 0 ? result : load_node(call, &node);
        return r < 0 ? r : call_reply(call, node);
}

int handle_cordon(Call *call) {
        bool cordons = streq(call->route->operation_id, "cordonNode");
        auto_json json_t *node = NULL;

        int r = load_node(call, &node);
        if (r >= 0)
                r = db_exec(
                        call->caller.service->db,
                        SQL("UPDATE nodes SET is_cordoned = $2, draining_since = NULL, drain_problem = NULL WHERE id = $1 AND (fenced_at IS NULL OR $2)",
                            call->id.text, cordons));
        if (r == 0)
                return fail(
                        &call->caller.fault, FAULT_CONFLICT,
                        "the node is fenced; it can be uncordoned once it is back, and has ended its VMs");
        return reply_with_node(call, r);
}

int handle_drain(Call *call) {
        Db *db = call->caller.service->db;
        auto_json json_t *node = NULL;

        int r = load_node(call, &node);
        if (r >= 0 && STR_IN_SET(field_text(node, "state"), "lost", "fenced"))
                return fail(&call->caller.fault, FAULT_CONFLICT,
                            "the node is %s, and only one that runs can be drained",
                            field_text(node, "state"));
        if (r >= 0)
                r = db_exec(
                        db,
                        SQL("UPDATE nodes SET is_cordoned = true, draining_since = coalesce(draining_since, now()), drain_problem = NULL WHERE id = $1 AND (SELECT store IS NOT NULL FROM rack)",
                            call->id.text));
        if (r == 0)
                return fail(&call->caller.fault, FAULT_PRECONDITION,
                            "sandboxes move through the store, and the rack has none");
        return reply_with_node(call, r);
}

typedef struct Fencing {
        Call *call;
        json_t *to_wake;
        const char *sandbox;
} Fencing;

/* Looking at the node keeps its worker from coming back until the commit. */
static int fence(void *userdata) {
        Fencing *fencing = userdata;
        Call *call = fencing->call;
        auto_json json_t *node = NULL;

        int r = load_node(call, &node);
        if (r >= 0 && !STR_IN_SET(field_text(node, "state"), "lost", "fenced"))
                return fail(&call->caller.fault, FAULT_CONFLICT,
                            "the node is alive; drain it, or power it off first");
        return r < 0 ? r
                     : db_rows(call->caller.service->db, &fencing->to_wake,
                               SQL("SELECT fence_node($1, $2) AS id", call->id.text,
                                   field_bool(call->body, "erase")));
}

static int wake(void *userdata) {
        const Fencing *fencing = userdata;
        Db *db = fencing->call->caller.service->db;
        auto_json json_t *row = NULL;
        Uuid operation = uuid_new();
        Fault fault = {};

        int r = db_row(
                db, &row,
                SQL("SELECT * FROM sandboxes WHERE id = $1 AND state IN ('suspended', 'stopped') FOR NO KEY UPDATE",
                    fencing->sandbox));
        if (r <= 0)
                return r;

        r = admit_to_memory(db, row, &fault);
        if (r == FAULTED)
                log_warning("The sandbox %s stays at rest: %s", fencing->sandbox, fault.message);
        return r < 0 && r != FAULTED ? r
                                     : operation_enqueue(db, &operation, row,
                                                         r == FAULTED ? "arrive" : "wake", "node_lost", NULL);
}

int handle_fence(Call *call) {
        Fencing fencing = { .call = call };

        int r = db_transact(call->caller.service->db, fence, &fencing);
        for_each_item(row, fencing.to_wake) {
                fencing.sandbox = field_text(row, "id");
                if (r >= 0)
                        r = db_transact(call->caller.service->db, wake, &fencing);
        }
        json_decref(fencing.to_wake);
        return reply_with_node(call, r);
}

static int remove_node(void *userdata) {
        Call *call = userdata;
        Fault *fault = &call->caller.fault;
        Db *db = call->caller.service->db;
        auto_json json_t *node = NULL;

        int r = db_queue(db, SQL("SELECT FROM nodes WHERE id = $1 FOR NO KEY UPDATE", call->id.text));
        if (r >= 0)
                r = load_node(call, &node);
        if (r >= 0)
                r = db_exec(db, SQL("SELECT FROM rack WHERE primary_node = $1", call->id.text));
        if (r != 0)
                return r < 0 ? r
                             : fail(fault, FAULT_CONFLICT,
                                    "the node has the database; keep a standby on another, and promote that first");

        bool is_fenced = field_is(node, "state", "fenced");
        if (!is_fenced && !field_is(node, "state", "cordoned"))
                return fail(fault, FAULT_CONFLICT, "the node is %s; %s it first", field_text(node, "state"),
                            field_is(node, "state", "lost") ? "fence" : "drain");
        if (field_int(node, "sandboxes") + field_int(node, "volumes") > 0 ||
            (!is_fenced && field_int(node, "unstored_snapshots") > 0))
                return fail(fault, FAULT_CONFLICT,
                            "the node has sandboxes, volumes or snapshots that are nowhere else; %s",
                            is_fenced ? "fence it with erase to give them up" : "drain it first");
        return db_exec(db, SQL("SELECT remove_node($1)", call->id.text));
}

int handle_remove_node(Call *call) {
        int r = db_transact(call->caller.service->db, remove_node, call);

        return r < 0 ? r : call_reply_ok(call);
}
