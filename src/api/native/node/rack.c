/* rack.c: the routes for a rack's settings and its nodes. Those that space-admin serves are in appliance.c.
 */
#include "lib/rack/rack.h"

#include "api/native/node/handlers.h"
#include "lib/service/node/rack.h"
#include "lib/service/node/rack_nodes.h"

static json_t *render_node(const json_t *row) {
        json_t *node = json_pick(row, "id", "name", "address", "version", "state");

        node = json_merge(node, json_pack("{sb}", "cordoned", field_bool(row, "is_cordoned")));
        node = json_merge(node, json_pick(row, "drain_problem", "store_problem"));
        node = json_merge(node, render_node_room(row));
        return json_merge(node, json_pick(row, "sandboxes", "volumes", "unstored_snapshots"));
}

static json_t *render_store(const json_t *rack) {
        json_t *store = field(rack, "store");

        return store ? json_merge(json_copy(store),
                                  json_pick(rack, "bytes", "bytes_for_backups", "damaged_parcels",
                                            "parcels_to_scrub", "scrub_problem"))
                     : json_null();
}

static json_t *render_backups(const json_t *rack) {
        const json_t *backups = field(rack, "backups");

        if (!backups)
                return json_null();
        return json_pack("{so sO sO? sO? sO?}", "interval",
                         json_sprintf("%llds", (long long) field_int(backups, "interval_seconds")), "keep",
                         field(backups, "keep"), "last_at", field(rack, "backed_up_at"), "last_key",
                         field(rack, "backup_key"), "problem", field(rack, "backup_problem"));
}

static json_t *render_rack(const json_t *rack) {
        json_t *nodes = json_array();

        for_each_item(node, field(rack, "nodes"))
                json_array_append_new(nodes, render_node(node));

        /* clang-format off */
        return json_pack("{ss so so so sO sO so}",
                "answered_by", rack_own_node(),
                "database", json_pick(rack, "primary_node", "standby_node", "standby_state", "hosts"),
                "store", render_store(rack),
                "backups", render_backups(rack),
                "kept_backups", field(rack, "kept_backups"),
                "ca", field(rack, "ca"),
                "nodes", nodes);
        /* clang-format on */
}

int handle_get_rack(Call *call) {
        auto_json json_t *rack = NULL;

        int r = rack_describe(&call->caller, &rack);
        return r < 0 ? r : call_reply(call, render_rack(rack));
}

int handle_put_store(Call *call) {
        int r = rack_set_object_store(&call->caller, call->body);

        return r < 0 ? r : handle_get_rack(call);
}

int handle_scrub_store(Call *call) {
        int r = rack_scrub_store(&call->caller);

        return r < 0 ? r : handle_get_rack(call);
}

int handle_put_backups(Call *call) {
        BackupSchedule schedule = {
                .keep = field_int(call->body, "keep"),
                .passphrase = field_text(call->body, "passphrase"),
        };

        /* The service's fault for an interval that is too short also says what form one has. */
        if (duration_parse(field_text(call->body, "interval"), &schedule.interval) < 0)
                schedule.interval = 0;

        int r = rack_schedule_backups(&call->caller, &schedule);
        return r < 0 ? r : handle_get_rack(call);
}

int handle_delete_backups(Call *call) {
        int r = rack_cancel_backups(&call->caller);

        return r < 0 ? r : handle_get_rack(call);
}

static int change_node(Call *call, int (*change)(Caller *caller, const Uuid *id, json_t **row)) {
        auto_json json_t *row = NULL;

        int r = change(&call->caller, &call->id, &row);
        return r < 0 ? r : call_reply(call, render_node(row));
}

int handle_cordon(Call *call) {
        return change_node(call, rack_node_cordon);
}

int handle_uncordon(Call *call) {
        return change_node(call, rack_node_uncordon);
}

int handle_drain(Call *call) {
        return change_node(call, rack_node_drain);
}

int handle_fence(Call *call) {
        auto_json json_t *row = NULL;

        int r = rack_node_fence(&call->caller, &call->id, field_bool(call->body, "erase"), &row);
        return r < 0 ? r : call_reply(call, render_node(row));
}

int handle_remove_node(Call *call) {
        int r = rack_node_remove(&call->caller, &call->id);

        return r < 0 ? r : call_reply_ok(call);
}
