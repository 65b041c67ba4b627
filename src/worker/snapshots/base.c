/* base.c: see base.h. */
#include "worker/snapshots/base.h"

#include <inttypes.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"
#include "worker/guest/apps.h"
#include "worker/guest/guest.h"
#include "worker/guest/reclaim.h"
#include "worker/rack/parcels.h"
#include "worker/snapshots/save.h"

/* Tenants choose the shapes, so the number of unused bases needs a bound. */
#define UNUSED_BASES_MAX 16

json_t *shipped_template(const Worker *worker, const char *digest) {
        json_t *template;
        size_t i;

        json_array_foreach(worker->templates, i, template)
                if (field_is(template, "digest", digest))
                        return template;
        return NULL;
}

int image_provide(Worker *worker, const json_t *manifest, Fault *fault) {
        const json_t *holder = shipped_template(worker, field_text(manifest, "image"));
        Uuid capture;

        if (uuid_parse(field_text(manifest, "image"), &capture) >= 0)
                return parcel_provide(worker, SNAPSHOT_NAME(capture.text), fault);
        if (!holder)
                return fail(fault, FAULT_NOT_FOUND,
                            "an upgrade replaced the template; create the sandbox again");
        return host_call(
                HOSTD_METHOD("Import"),
                json_pack("{sO sO}", "template", field(holder, "name"), "digest", field(holder, "digest")),
                NULL, fault);
}

static int find(Worker *worker, const Driver *driver, const BaseKey *key, json_t **row) {
        /* used_at keeps base_collect() away until the sandbox's row refers to it. Losing it costs nothing. */
        return db_row(worker->db, row,
                      SQL("UPDATE snapshots SET used_at = now() "
                          "WHERE sandbox_id IS NULL AND ready AND node_id = $1 AND template_digest = $2 "
                          " AND vcpu = $3 AND memory_mib = $4 AND disk_mib = $5 AND driver = $6 AND kit = $7 "
                          " AND cpu = $8 AND has_volume_slots = $9 "
                          "RETURNING *, set_config('synchronous_commit', 'off', true)",
                          worker->node.text, key->digest, key->shape.vcpu, key->shape.memory_mib,
                          key->shape.disk_mib, driver->name, worker->kit, worker->cpu,
                          key->has_volume_slots));
}

static int boot_and_save(Vm *vm, const json_t *template, const json_t *source, Fault *fault) {
        const char *token = field_text(source, "agent_token");

        int r = image_provide(vm->worker, template, fault);
        if (r >= 0)
                r = snapshot_begin(vm, &vm->machine, source, SNAPSHOT_BASE);
        if (r >= 0)
                r = guest_boot(vm, source, field_text(template, "image"), true, token, fault);
        if (r >= 0)
                r = apps_start(vm, token, template, fault);

        /* What it reads stays in the guest's page cache, which all clones share. */
        auto_json json_t *warmup = json_pack("{sO}", "command", field(template, "warmup"));
        if (r >= 0 && warmup)
                r = guest_run(vm, token, warmup, "the template's warm-up", fault);
        if (r >= 0 && freeze_and_reclaim(vm, source) < 0)
                r = fail(fault, FAULT_RUNTIME, "the template's guest did not freeze and sync in time");
        return r < 0 ? r : snapshot_save(vm, &vm->machine, source, ROOM_ABOVE_RESERVE, fault);
}

/* The machine that builds a base has the base's ID, so a row that is not ready leads to both. */
static int build(Worker *worker, const Driver *driver, const BaseKey *key, Fault *fault) {
        const json_t *template = key->manifest;
        Shape shape = key->shape;
        auto_json json_t *empty_slots = json_array();
        auto_cleanup(vm_done) Vm vm = VM_INIT(worker, uuid_new());
        Secret token = secret_new();
        usec_t began = monotonic();

        auto_json json_t *source = json_merge(guest_without_tenant(&vm, template, shape),
                                              json_pack("{ss ss ss}", "template_digest", key->digest, "kit",
                                                        worker->kit, "agent_token", token.text));
        if (!source)
                return -ENOMEM;

        vm.driver = driver;
        vm.volumes = key->has_volume_slots ? empty_slots : NULL;
        int r = boot_and_save(&vm, template, source, fault);
        if (r < 0 && fault->kind != FAULT_FULL && !blame_low_pool(fault))
                vm_log_console(&vm);
        if (r >= 0)
                log_info("Built a base snapshot of %s for %" PRId64 " vCPU and %" PRId64
                         " MiB with %s in %.1f s",
                         field_text_or(template, "name", key->digest), shape.vcpu, shape.memory_mib,
                         driver->name, (double) (monotonic() - began) / SEC);

        Fault ignored = {};
        if (vm_remove(&vm, &ignored) >= 0)
                (void) snapshot_remove_selected(
                        worker, SQL("SELECT id FROM snapshots WHERE id = $1 AND NOT ready", vm.machine.text));
        (void) base_collect(worker, false);
        return r;
}

int base_acquire(Worker *worker, const Driver *driver, const BaseKey *wanted, json_t **row, Fault *fault) {
        BaseKey key = *wanted;

        /* Growing a disk takes time, so the usual size comes grown. */
        int64_t smallest = field_int(key.manifest, "disk_mib");
        key.shape.disk_mib =
                key.shape.disk_mib >= DEFAULT_DISK_MIB ? MAX(smallest, DEFAULT_DISK_MIB) : smallest;

        int r = find(worker, driver, &key, row);
        if (r != 0)
                return MIN(r, 0);

        const char *name = FORMAT("%s %" PRId64 " %" PRId64 " %" PRId64 " %d", key.digest, key.shape.vcpu,
                                  key.shape.memory_mib, key.shape.disk_mib, key.has_volume_slots);
        auto_waiter Waiter lock;
        waiter_lock(&lock, &worker->base_locks, name);

        r = find(worker, driver, &key, row);
        if (r == 0) {
                r = build(worker, driver, &key, fault);
                if (r >= 0)
                        r = find(worker, driver, &key, row);
        }
        return r == 0 ? -ENOENT : MIN(r, 0);
}

int base_find_capture(Worker *worker, const json_t *manifest, Shape shape, json_t **row) {
        return db_row(
                worker->db, row,
                SQL("UPDATE snapshots SET used_at = greatest(used_at, now()) "
                    "WHERE id = $1 AND ready AND vcpu = $2 AND memory_mib = $3 AND driver = $4 AND (cpu = $5 OR driver = $6) "
                    "RETURNING *, set_config('synchronous_commit', 'off', true)",
                    field_text(manifest, "image"), shape.vcpu, shape.memory_mib, worker->driver->name,
                    worker->cpu, DRIVER_QEMU));
}

int base_note_use(Worker *worker, const json_t *base) {
        return db_exec(worker->db,
                       SQL("UPDATE snapshots SET used_at = greatest(used_at, now()) WHERE id = $1 "
                           "RETURNING set_config('synchronous_commit', 'off', true)",
                           field_text(base, "id")));
}

/* A retired base is one that no CPU matches. */
int base_retire(Worker *worker, const json_t *base) {
        return db_exec(worker->db,
                       SQL("UPDATE snapshots SET cpu = '' WHERE id = $1", field_text(base, "id")));
}

static int remove_builders(Worker *worker) {
        auto_json json_t *bases = NULL;

        int r = db_rows(
                worker->db, &bases,
                SQL("SELECT id FROM snapshots WHERE sandbox_id IS NULL AND node_id = $1", worker->node.text));
        for (size_t i = 0; r >= 0 && i < json_array_size(bases); i++) {
                Fault fault = {};
                r = host_call(HOSTD_METHOD("RemoveMachine"),
                              json_pack("{sO}", "machine", field(json_array_get(bases, i), "id")), NULL,
                              &fault);
        }
        return r;
}

int base_collect(Worker *worker, bool at_start) {
        int r = at_start ? remove_builders(worker) : 0;
        if (r < 0)
                return r;

        /* One statement retires and selects, so that find() cannot hand out a base that is being removed. */
        return snapshot_remove_selected(
                worker, SQL("WITH unused AS ("
                            " SELECT id, row_number() OVER (ORDER BY used_at DESC) AS place FROM snapshots "
                            " WHERE sandbox_id IS NULL AND node_id = $1 "
                            "  AND NOT EXISTS (SELECT FROM sandboxes WHERE snapshot_id = snapshots.id) "
                            "  AND id NOT IN (SELECT snapshot_id FROM spares)) "
                            "UPDATE snapshots SET cpu = '' FROM unused WHERE snapshots.id = unused.id "
                            " AND ((($2 OR (ready AND used_at < now() - interval '1 minute')) "
                            "  AND (NOT ready OR place > $3 OR kit <> $4 OR cpu <> $5)) "
                            " OR template_digest NOT IN (SELECT digest FROM templates UNION "
                            "  SELECT digest FROM node_templates WHERE node_id = $1 UNION "
                            "  SELECT digest FROM builds WHERE digest IS NOT NULL UNION "
                            "  SELECT template_digest FROM sandboxes WHERE state = 'creating')) "
                            "RETURNING snapshots.id",
                            worker->node.text, at_start, UNUSED_BASES_MAX, worker->kit, worker->cpu));
}
