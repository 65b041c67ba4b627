/* save.c: see save.h. */
#include "worker/snapshots/save.h"

#include "lib/base/log.h"

int snapshot_begin(Vm *vm, const Uuid *id, const json_t *source, SnapshotKind kind) {
        bool is_own = kind == SNAPSHOT_OF_SANDBOX || kind == SNAPSHOT_OF_STOPPED;
        const char *owner = kind == SNAPSHOT_BASE ? NULL : is_own ? field_text(source, "id") : id->text;
        const char *image =
                field_text_or(field(source, "manifest"), "image", field_text(source, "template_digest"));
        Shape shape = shape_of(source);

        /* A disk alone needs no kit kept for it. */
        return db_exec(
                vm->worker->db,
                SQL("INSERT INTO snapshots (id, node_id, sandbox_id, generation, template_digest, vcpu, "
                    " memory_mib, disk_mib, driver, kit, cpu, agent_token, has_volume_slots, ancestors) "
                    "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, ancestors_from($14)) ON CONFLICT DO NOTHING",
                    id->text, vm->worker->node.text, owner,
                    kind == SNAPSHOT_OF_SANDBOX ? field_int(source, "generation") : 0,
                    field_text(source, "template_digest"), shape.vcpu, shape.memory_mib, shape.disk_mib,
                    vm->driver->name,
                    kind == SNAPSHOT_CAPTURE_OF_DISK || kind == SNAPSHOT_OF_STOPPED
                            ? ""
                            : field_text(source, "kit"),
                    vm->worker->cpu, field_text(source, "agent_token"), vm->volumes != NULL,
                    field_text_or(source, "snapshot_id", image)));
}

int snapshot_save(Vm *vm, const Uuid *id, const json_t *source, RoomUse use, Fault *fault) {
        Save save = { .snapshot = id->text,
                      .parent = field_text(source, "snapshot_id"),
                      .memory_mib = field_int(source, "memory_mib"),
                      .use = use };

        int r = vm_save(vm, &save, fault);
        if (r < 0)
                return r;

        return db_exec(vm->worker->db,
                       SQL("UPDATE snapshots SET ready = true, vmm_version = $2 WHERE id = $1", id->text,
                           save.version));
}

int snapshot_remove_selected(Worker *worker, const Query *query) {
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows, query);
        for (size_t i = 0; r >= 0 && i < json_array_size(rows); i++) {
                const char *id = field_text(json_array_get(rows, i), "id");
                Fault fault = {};

                r = host_call(HOSTD_METHOD("RemoveSnapshot"), json_pack("{ss}", "snapshot", id), NULL,
                              &fault);
                if (r < 0)
                        return log_errno(r, "Cannot remove the snapshot %s", id);
                r = db_exec(worker->db, SQL("DELETE FROM snapshots WHERE id = $1", id));
        }
        return MIN(r, 0);
}
