/* node.c: what the node is and offers: its status and its templates. */
#include "api/native/handlers.h"
#include "api/native/page.h"
#include "lib/base/version.h"
#include "lib/host/jail.h"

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

        int r = db_rows(call->caller.api->db, &rows, SQL("SELECT * FROM node_status ORDER BY id"));
        if (r < 0)
                return r;

        for (size_t i = 0; i < json_array_size(rows); i++) {
                if (json_array_append_new(nodes,
                                          render_node(json_array_get(rows, i), call->caller.is_admin)) < 0)
                        return -ENOMEM;
                ready |= field_bool(json_array_get(nodes, i), "ready");
        }
        return call_reply(
                call, json_pack("{ss sb sO}", "version", release_version(), "ready", ready, "nodes", nodes));
}

#define SELECT_TEMPLATES                                                                                     \
        "SELECT *, (SELECT coalesce(jsonb_agg(jsonb_build_object("                                           \
        "  'vcpu', vcpu, 'memory_mib', snapshots.memory_mib, 'snapshot_hash', id) ORDER BY id), '[]') "      \
        " FROM snapshots WHERE sandbox_id IS NULL AND ready AND template_digest = digest) AS bases FROM templates "

static json_t *render_template(const json_t *row) {
        int64_t disk_mib = field_int(row, "disk_mib");

        /* clang-format off */
        return json_merge(json_pick(row, "name", "aliases", "description", "created_at", "updated_at"),
                json_pack("{s[{ss+ ss+ ss ss sO sI sb sn sO s{si si sI}}]}", "variants",
                        "reference", field_text(row, "name"), ":latest",
                        "content_hash", "sha256:", field_text(row, "digest"),
                        "runtime", "firecracker",
                        "arch", "x86_64",
                        "built_at", field(row, "updated_at"),
                        "artifact_size_bytes", (json_int_t) disk_mib * (json_int_t) MIB,
                        "has_base_snapshot", json_array_size(field(row, "bases")) > 0,
                        "base_snapshot_size_bytes",
                        "snapshots", field(row, "bases"),
                        "resources",
                                "vcpu", DEFAULT_VCPU,
                                "memory_mib", DEFAULT_MEMORY_MIB,
                                "disk_mib", (json_int_t) MAX(disk_mib, DEFAULT_DISK_MIB)));
        /* clang-format on */
}

int handle_list_templates(Call *call) {
        Page page;
        int r = page_begin(call, BY_NAME, &page);
        if (r < 0)
                return r;

        return page_reply(call, &page,
                          SQL(SELECT_TEMPLATES "WHERE name > coalesce($1, '') ORDER BY name LIMIT $2",
                              page.after, page.limit + 1),
                          render_template);
}

int handle_get_template(Call *call) {
        auto_json json_t *found = NULL, *row = NULL;

        int r = template_resolve(&call->caller, call->name, &found);
        if (r >= 0)
                r = db_row(call->caller.api->db, &row,
                           SQL(SELECT_TEMPLATES "WHERE name = $1", field_text(found, "name")));
        return r < 0 ? r : call_reply(call, render_template(row));
}
