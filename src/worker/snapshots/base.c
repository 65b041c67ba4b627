/* base.c: finds, builds and collects base snapshots.
 *
 * A base is found by its template, shape, driver, kit and CPU, so an upgrade or a new CPU simply misses the
 * old ones. A base is retired by clearing its CPU, which no node matches. Its files stay for as long as a
 * sandbox or a spare refers to it, since their VMs map its memory. */
#include "worker/snapshots/base.h"

#include <inttypes.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/guest/apps.h"
#include "worker/guest/guest.h"
#include "worker/guest/reclaim.h"
#include "worker/snapshots/image.h"
#include "worker/snapshots/save.h"
#include "worker/snapshots/trial.h"

/* Tenants choose the shapes, so the number of unused bases needs a bound. */
#define UNUSED_BASES_MAX 16

static int find(Worker *worker, const Driver *driver, const BaseKey *key, Snapshot *base) {
        /* Setting used_at keeps base_collect() away until the sandbox's row refers to the base. The write
         * need not be durable. */
        return snapshot_fetch(worker->db, base,
                              SQL("UPDATE snapshots SET used_at = now() "
                                  "WHERE kind = 'base' AND ready AND node_id = $1 AND template_digest = $2 "
                                  " AND vcpu = $3 AND memory_mib = $4 AND disk_mib = $5 AND driver = $6 "
                                  " AND kit = $7 AND cpu = $8 AND has_volume_slots = $9 "
                                  "RETURNING *, set_config('synchronous_commit', 'off', true)",
                                  worker->node.text, key->digest, key->shape.vcpu, key->shape.memory_mib,
                                  key->shape.disk_mib, driver->name, worker->kit, worker->cpu,
                                  key->has_volume_slots));
}

static int boot_and_save(Vm *vm, const BaseKey *key, Fault *fault) {
        const json_t *manifest = key->manifest;
        GuestIdentity identity = identity_without_tenant(&vm->machine, manifest, key->shape);
        Secret token = secret_new();
        const NewSnapshot base = { .id = vm->machine,
                                   .kind = SNAPSHOT_BASE,
                                   .template_digest = key->digest,
                                   .shape = key->shape,
                                   .kit = vm->worker->kit,
                                   .agent_token = token.text,
                                   .image = field_text(manifest, "image") };

        int r = image_ensure_local(vm->worker, manifest, fault);
        if (r >= 0)
                r = snapshot_begin(vm, &base);
        if (r >= 0)
                r = guest_boot(vm, &identity, base.image, true, token.text, fault);
        if (r >= 0)
                r = apps_start(vm, token.text, manifest, fault);

        /* What the warm-up command reads stays in the guest's page cache, which all of the base's clones
         * share. */
        auto_json json_t *warmup = json_pack("{sO}", "command", field(manifest, "warmup"));
        if (r >= 0 && warmup)
                r = guest_run(vm, token.text, warmup, "the template's warm-up", fault);
        if (r >= 0 && freeze_and_reclaim(vm, token.text, key->shape.disk_mib) < 0)
                r = fail(fault, FAULT_RUNTIME, "the template's guest did not freeze and sync in time");
        return r < 0 ? r : snapshot_save(vm, &base, ROOM_ABOVE_RESERVE, fault);
}

/* The machine that builds a base has the base's ID, so after a crash the base's row leads to the
 * machine too. */
static int build(Worker *worker, const Driver *driver, const BaseKey *key, Fault *fault) {
        auto_json json_t *empty_slots = json_array();
        auto_cleanup(vm_done) Vm vm = VM_INIT(worker, uuid_new());
        usec_t began = monotonic();

        vm.driver = driver;
        vm.volumes = key->has_volume_slots ? empty_slots : NULL;
        int r = boot_and_save(&vm, key, fault);
        if (r < 0 && fault->kind != FAULT_FULL && !blame_low_pool(fault))
                vm_log_console(&vm);
        if (r >= 0)
                log_info("Built a base snapshot of %s for %" PRId64 " vCPU and %" PRId64
                         " MiB with %s in %.1f s",
                         field_text_or(key->manifest, "name", key->digest), key->shape.vcpu,
                         key->shape.memory_mib, driver->name, (double) (monotonic() - began) / SEC);

        if (vm_remove(&vm, &(Fault) {}) >= 0)
                (void) snapshot_remove_selected(
                        worker, SQL("SELECT id FROM snapshots WHERE id = $1 AND NOT ready", vm.machine.text));
        (void) base_collect(worker, false);
        return r;
}

int base_acquire(Worker *worker, const Driver *driver, const BaseKey *wanted, Snapshot *base, Fault *fault) {
        BaseKey key = *wanted;

        /* Growing a disk takes time, so bases come in two sizes: the default, which most creates ask for, and
         * the template's own for creates that ask for less. */
        int64_t smallest = field_int(key.manifest, "disk_mib");
        key.shape.disk_mib =
                key.shape.disk_mib >= DEFAULT_DISK_MIB ? MAX(smallest, DEFAULT_DISK_MIB) : smallest;

        int r = find(worker, driver, &key, base);
        if (r != 0)
                return MIN(r, 0);

        const char *name = FORMAT("%s %" PRId64 " %" PRId64 " %" PRId64 " %d", key.digest, key.shape.vcpu,
                                  key.shape.memory_mib, key.shape.disk_mib, key.has_volume_slots);
        auto_waiter Waiter lock;
        waiter_lock(&lock, &worker->base_locks, name);

        r = find(worker, driver, &key, base);
        if (r == 0) {
                r = build(worker, driver, &key, fault);
                if (r >= 0)
                        r = find(worker, driver, &key, base);
        }
        return r == 0 ? -ENOENT : MIN(r, 0);
}

int base_behind(Worker *worker, const Sandbox *sandbox, const Snapshot *snapshot, Uuid *ret) {
        auto_json json_t *row = NULL;

        *ret = (Uuid) {};
        if (snapshot->kind == SNAPSHOT_BASE || driver_by_name(snapshot->driver) != &firecracker_driver)
                return 0;

        /* A long line of ancestors leaves the base out, so the newest that is older is the guess then. */
        int r = db_row(worker->db, &row,
                       SQL("SELECT base.id FROM snapshots AS own JOIN snapshots AS base "
                           " USING (template_digest, vcpu, memory_mib, has_volume_slots, driver, kit) "
                           "WHERE own.id = $1 AND base.kind = 'base' AND base.ready AND base.id < own.id "
                           "ORDER BY own.ancestors ? ('snapshots/' || base.id) DESC, base.node_id = $2 DESC, "
                           " base.id DESC LIMIT 1",
                           snapshot->id.text, worker->node.text));
        if (r != 0)
                return r < 0 ? r : uuid_parse(field_text(row, "id"), ret);

        return field_bool(sandbox->manifest, "has_memory") &&
                               !streq(sandbox_image(sandbox), snapshot->id.text)
                       ? uuid_parse(sandbox_image(sandbox), ret)
                       : 0;
}

int base_retire(Worker *worker, const Snapshot *base) {
        return db_exec(worker->db, SQL("UPDATE snapshots SET cpu = '' WHERE id = $1", base->id.text));
}

/* Removes the machines in which an earlier worker was building bases. */
static int remove_builders(Worker *worker) {
        auto_json json_t *bases = NULL;

        int r = db_rows(
                worker->db, &bases,
                SQL("SELECT id FROM snapshots WHERE kind = 'base' AND node_id = $1", worker->node.text));
        for_each_item(base, bases)
                if (r >= 0)
                        r = host_call(HOSTD_METHOD("RemoveMachine"),
                                      json_pack("{sO}", "machine", field(base, "id")), NULL, &(Fault) {});
        return r;
}

int base_collect(Worker *worker, bool at_start) {
        int r = at_start ? remove_builders(worker) : 0;
        if (r < 0 || release_is_on_trial())
                return r;

        /* One statement retires and selects, so that find() cannot hand out a base that is being removed. */
        return snapshot_remove_selected(
                worker, SQL("WITH unused AS ("
                            " SELECT id, row_number() OVER (ORDER BY used_at DESC) AS place FROM snapshots "
                            " WHERE kind = 'base' AND node_id = $1 "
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
