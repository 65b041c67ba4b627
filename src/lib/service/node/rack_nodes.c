/* rack_nodes.c: cordons, drains, fences and removes the nodes of a rack. */
#include "lib/service/node/rack_nodes.h"

#include "lib/base/log.h"
#include "lib/model/admission.h"
#include "lib/model/operation.h"
#include "lib/service/node/rack.h"

#define SELECT_NODES                                                                                         \
        "SELECT id, name, address, version, node_state(nodes) AS state, is_cordoned, "                       \
        " drain_problem, store_problem, "                                                                    \
        " vcpu, memory_mib, disk_mib, used_vcpu, used_memory_mib, used_disk_mib, "                           \
        " (SELECT count(*) FROM sandboxes WHERE node_id = nodes.id AND state <> 'deleted') AS sandboxes, "   \
        " (SELECT count(*) FROM volumes WHERE node_id = nodes.id AND deleted_at IS NULL) AS volumes, "       \
        " (SELECT count(*) FROM unstored_snapshots WHERE node_id = nodes.id) AS unstored_snapshots "         \
        "FROM nodes JOIN node_use USING (id) WHERE removed_at IS NULL "

int rack_nodes_list(Caller *caller, json_t **rows) {
        return db_rows(caller->service->db, rows, SQL(SELECT_NODES "ORDER BY lock_key"));
}

static int load_node(Caller *caller, const Uuid *id, json_t **row) {
        int r = rack_require(caller);
        if (r < 0)
                return r;

        r = db_row(caller->service->db, row, SQL(SELECT_NODES "AND id = $1", id->text));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such node") : MIN(r, 0);
}

static bool is_down(const json_t *node) {
        return STR_IN_SET(field_text(node, "state"), "lost", "fenced");
}

static int set_cordon(Caller *caller, const Uuid *id, bool is_cordoned, json_t **row) {
        int r = load_node(caller, id, row);
        if (r < 0)
                return r;

        r = db_exec(caller->service->db,
                    SQL("UPDATE nodes SET is_cordoned = $2, draining_since = NULL, drain_problem = NULL "
                        "WHERE id = $1 AND (fenced_at IS NULL OR $2)",
                        id->text, is_cordoned));
        if (r == 0)
                return fail(
                        &caller->fault, FAULT_CONFLICT,
                        "the node is fenced; it can be uncordoned once it is back, and has ended its VMs");
        return r < 0 ? r : load_node(caller, id, row);
}

int rack_node_cordon(Caller *caller, const Uuid *id, json_t **row) {
        return set_cordon(caller, id, true, row);
}

int rack_node_uncordon(Caller *caller, const Uuid *id, json_t **row) {
        return set_cordon(caller, id, false, row);
}

int rack_node_drain(Caller *caller, const Uuid *id, json_t **row) {
        int r = load_node(caller, id, row);
        if (r < 0)
                return r;
        if (is_down(*row))
                return fail(&caller->fault, FAULT_CONFLICT,
                            "the node is %s, and only one that runs can be drained",
                            field_text(*row, "state"));

        r = db_exec(caller->service->db, SQL("UPDATE nodes SET is_cordoned = true, drain_problem = NULL, "
                                             " draining_since = coalesce(draining_since, now()) "
                                             "WHERE id = $1 AND (SELECT store IS NOT NULL FROM rack)",
                                             id->text));
        if (r == 0)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "sandboxes move through the store, and the rack has none");
        return r < 0 ? r : load_node(caller, id, row);
}

typedef struct Fencing {
        Caller *caller;
        const Uuid *node;
        bool erase;
        json_t **to_wake; /* Gets a row with the "id" of each sandbox that was running there. */
} Fencing;

/* To find that the node is lost, the query takes a share of its worker's advisory lock. That keeps the worker
 * from coming back until the commit. */
static int fence(void *userdata) {
        const Fencing *fencing = userdata;
        Caller *caller = fencing->caller;
        auto_json json_t *node = NULL;

        int r = load_node(caller, fencing->node, &node);
        if (r < 0)
                return r;
        if (!is_down(node))
                return fail(&caller->fault, FAULT_CONFLICT,
                            "the node is alive; drain it, or power it off first");

        return db_rows(caller->service->db, fencing->to_wake,
                       SQL("SELECT fence_node($1, $2) AS id", fencing->node->text, fencing->erase));
}

typedef struct Failover {
        Db *db;
        const char *sandbox;
} Failover;

/* A sandbox for which there is no room is only fetched to its new node, and can be woken later. */
static int wake_elsewhere(void *userdata) {
        const Failover *failover = userdata;
        auto_sandbox Sandbox sandbox = {};
        Verb verb = VERB_WAKE;
        Fault fault = {};

        int r = sandbox_fetch(
                failover->db, &sandbox,
                SQL("SELECT * FROM sandboxes WHERE id = $1 AND state IN ('suspended', 'stopped') "
                    "FOR NO KEY UPDATE",
                    failover->sandbox));
        if (r <= 0)
                return r;

        r = admit_return(failover->db, &sandbox, &fault);
        if (r == FAULTED) {
                log_warning("The sandbox %s stays at rest: %s", sandbox.id.text, fault.message);
                verb = VERB_ARRIVE;
        } else if (r < 0)
                return r;

        return operation_queue(failover->db, &(NewOperation) { .id = uuid_new(),
                                                               .sandbox = &sandbox.id,
                                                               .verb = verb,
                                                               .reason = REASON_NODE_LOST });
}

int rack_node_fence(Caller *caller, const Uuid *id, bool erase, json_t **row) {
        Db *db = caller->service->db;
        auto_json json_t *to_wake = NULL;

        int r = db_transact(db, fence, &(Fencing) { caller, id, erase, &to_wake });
        for_each_item(sandbox, to_wake)
                if (r >= 0)
                        r = db_transact(db, wake_elsewhere, &(Failover) { db, field_text(sandbox, "id") });
        return r < 0 ? r : load_node(caller, id, row);
}

/* A fenced node's snapshots do not count, since they can no longer be uploaded. */
static int check_removable(const json_t *node, Fault *fault) {
        bool is_fenced = field_is(node, "state", "fenced");

        if (!is_fenced && !field_is(node, "state", "cordoned"))
                return fail(fault, FAULT_CONFLICT, "the node is %s; %s it first", field_text(node, "state"),
                            field_is(node, "state", "lost") ? "fence" : "drain");
        if (field_int(node, "sandboxes") + field_int(node, "volumes") > 0 ||
            (!is_fenced && field_int(node, "unstored_snapshots") > 0))
                return fail(fault, FAULT_CONFLICT,
                            "the node has sandboxes, volumes or snapshots that are nowhere else; %s",
                            is_fenced ? "fence it with erase to give them up" : "drain it first");
        return 0;
}

typedef struct Removal {
        Caller *caller;
        const Uuid *node;
} Removal;

static int remove_node(void *userdata) {
        const Removal *removal = userdata;
        Caller *caller = removal->caller;
        const char *id = removal->node->text;
        Db *db = caller->service->db;
        auto_json json_t *node = NULL;

        int r = db_queue(db, SQL("SELECT lock_capacity($1, NULL)", id));
        if (r >= 0)
                r = load_node(caller, removal->node, &node);
        if (r >= 0)
                r = db_exec(db, SQL("SELECT FROM rack WHERE primary_node = $1", id));
        if (r > 0)
                return fail(&caller->fault, FAULT_CONFLICT,
                            "the node has the database; keep a standby on another, and promote that first");
        if (r >= 0)
                r = check_removable(node, &caller->fault);
        return r < 0 ? r : db_exec(db, SQL("SELECT remove_node($1)", id));
}

int rack_node_remove(Caller *caller, const Uuid *id) {
        return db_transact(caller->service->db, remove_node, &(Removal) { caller, id });
}
