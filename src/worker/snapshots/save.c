/* save.c: keeps the rows of snapshots in step with their files in the pool. */
#include "worker/snapshots/save.h"

#include "lib/base/log.h"
#include "worker/node/cpu.h"
#include "worker/node/probe.h"
#include "worker/snapshots/image.h"

NewSnapshot new_snapshot_of(const Sandbox *sandbox, Uuid id, SnapshotKind kind, bool with_memory) {
        return (NewSnapshot) {
                .id = id,
                .kind = kind,
                .sandbox = sandbox->id,
                .generation = kind == SNAPSHOT_SANDBOX && with_memory ? sandbox->generation : 0,
                .template_digest = sandbox->template_digest,
                .shape = sandbox->shape,
                .kit = with_memory ? sandbox->kit : "",
                .agent_token = sandbox->agent_token,
                .parent = sandbox->snapshot,
                .image = sandbox_image(sandbox),
        };
}

/* The database derives a snapshot's kind from its column sandbox_id. */
static const char *stored_owner(const NewSnapshot *snapshot) {
        switch (snapshot->kind) {
        case SNAPSHOT_CAPTURE:
                return snapshot->id.text;
        case SNAPSHOT_SANDBOX:
                return snapshot->sandbox.text;
        default:
                return NULL;
        }
}

int snapshot_begin(Vm *vm, const NewSnapshot *snapshot) {
        Shape shape = snapshot->shape;

        return db_exec(
                vm->worker->db,
                SQL("INSERT INTO snapshots (id, node_id, sandbox_id, generation, template_digest, vcpu, "
                    " memory_mib, disk_mib, driver, kit, cpu, agent_token, has_volume_slots, ancestors, "
                    " cpu_features) "
                    "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, ancestors_from($14), $15) "
                    "ON CONFLICT DO NOTHING",
                    snapshot->id.text, vm->worker->node.text, stored_owner(snapshot), snapshot->generation,
                    snapshot->template_digest, shape.vcpu, shape.memory_mib, shape.disk_mib, vm->driver->name,
                    snapshot->kit, vm->worker->cpu, snapshot->agent_token, vm->volumes != NULL,
                    uuid_or_null(&snapshot->parent) ?: snapshot->image, vm->worker->cpu_features));
}

int snapshot_save(Vm *vm, const NewSnapshot *snapshot, RoomUse use, Fault *fault) {
        Save save = { .snapshot = snapshot->id.text,
                      .parent = uuid_or_null(&snapshot->parent),
                      .memory_mib = snapshot->shape.memory_mib,
                      .use = use };

        int r = vm_save(vm, &save, fault);
        if (r < 0)
                return r;

        return db_exec(vm->worker->db,
                       SQL("UPDATE snapshots SET ready = true, vmm_version = $2 WHERE id = $1",
                           snapshot->id.text, save.version));
}

int snapshot_require_fit(const Worker *worker, const Snapshot *snapshot, Fault *fault) {
        const Driver *driver = driver_by_name(snapshot->driver);

        if (!driver)
                return fail(fault, FAULT_RUNTIME, "its snapshot is missing, or was made by an unknown VMM");

        /* An emulated guest sees the same CPU on every node. */
        if (driver == &qemu_driver)
                return probe_may_emulate() ? 0
                                           : fail(fault, FAULT_RUNTIME,
                                                  "it was saved under emulation, which SPACE_DRIVER forbids");
        if (!streq(snapshot->cpu, worker->cpu))
                return fail(fault, FAULT_RUNTIME, "the node's CPU has changed");

        const char *missing = cpu_missing_feature(field(snapshot->row, "cpu_features"), worker->cpu_features);
        return missing ? fail(fault, FAULT_RUNTIME, "the node's CPU has changed, and lacks %s", missing) : 0;
}

int snapshot_mark_ready(Worker *worker, const Uuid *id) {
        return db_exec(worker->db, SQL("UPDATE snapshots SET ready = true WHERE id = $1", id->text));
}

int snapshot_note_use(Worker *worker, const Uuid *id) {
        return db_exec(worker->db,
                       SQL("UPDATE snapshots SET used_at = greatest(used_at, now()) WHERE id = $1 "
                           "RETURNING set_config('synchronous_commit', 'off', true)",
                           id->text));
}

int snapshot_remove_selected(Worker *worker, const Query *query) {
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows, query);
        if (r < 0)
                return r;

        for_each_item(row, rows) {
                const char *id = field_text(row, "id");

                r = host_call(HOSTD_METHOD("RemoveSnapshot"), json_pack("{ss}", "snapshot", id), NULL,
                              &(Fault) {});
                if (r < 0)
                        return log_errno(r, "Cannot remove the snapshot %s", id);
                r = db_exec(worker->db, SQL("DELETE FROM snapshots WHERE id = $1", id));
                if (r < 0)
                        return r;
        }
        return 0;
}
