/* spare.c: prepares a spare VM, keeps it, and removes it. Each spare has a task for all of that.
 *
 * The spare's row decides who owns its machine. space-api takes a spare by deleting the row, and the worker
 * retires one by updating it, so only one of them can succeed. */
#include "worker/warm/spare.h"

#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "worker/cleanup/garbage.h"
#include "worker/guest/guest.h"
#include "worker/rack/download.h"
#include "worker/snapshots/base.h"
#include "worker/snapshots/image.h"
#include "worker/snapshots/save.h"
#include "worker/warm/refill.h"

/* A spare that failed stays in the list this long, and no other of its kind is started meanwhile. */
#define FAILURE_DELAY MINUTE

void spare_spec_done(SpareSpec *spec) {
        json_decref(spec->row);
        snapshot_done(&spec->snapshot);
}

static SpareSpec spare_spec_copy(const SpareSpec *spec) {
        json_incref(spec->row);
        json_incref(spec->snapshot.row);
        return *spec;
}

bool spare_spec_equal(const SpareSpec *a, const SpareSpec *b) {
        return streq(a->digest, b->digest) && a->shape.vcpu == b->shape.vcpu &&
               a->shape.memory_mib == b->shape.memory_mib && a->shape.disk_mib == b->shape.disk_mib &&
               a->stage == b->stage &&
               (a->pool ? streq(a->pool, b->pool) : streq(a->snapshot.id.text, b->snapshot.id.text));
}

static int find_snapshot(Worker *worker, const SpareSpec *spec, Snapshot *ret, Fault *fault) {
        bool has_memory = field_bool(spec->manifest, "has_memory");

        if (!spec->pool)
                return snapshot_decode(spec->snapshot.row, ret);
        if (!has_memory && !field_bool(spec->manifest, "boots"))
                return base_acquire(worker, worker->driver,
                                    &(BaseKey) { spec->digest, spec->manifest, spec->shape, false }, ret,
                                    fault);

        int r = has_memory ? image_find_memory(worker, spec->manifest, spec->shape, ret) : 0;
        if (r != 0)
                return r;
        return fail(
                fault, FAULT_INVALID,
                "the template has no saved memory that fits this size and this node, so its sandboxes boot");
}

static int insert_row(const Spare *spare, const Snapshot *snapshot) {
        const SpareSpec *spec = &spare->spec;

        return db_exec(spare->vm.worker->db,
                       SQL("INSERT INTO spares (id, node_id, pool, snapshot_id, template_digest, vcpu, "
                           " memory_mib, disk_mib, driver, kit) "
                           "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING",
                           spare->vm.machine.text, spare->vm.worker->node.text, spec->pool, snapshot->id.text,
                           spec->digest, spec->shape.vcpu, spec->shape.memory_mib, spec->shape.disk_mib,
                           spare->vm.driver->name, snapshot->kit));
}

static int activate(Spare *spare, const char *old_token, const char *token, Fault *fault) {
        GuestIdentity identity =
                identity_without_tenant(&spare->vm.machine, spare->spec.manifest, spare->spec.shape);

        int r = guest_activate(&spare->vm, &identity, old_token, token, fault);
        if (r != 0)
                return r < 0 ? r : FAULTED;

        /* The first command after a restore is slow: it faults in, or under emulation translates, all the
         * code that starting a process takes. This command pays for that in the tenant's place. It runs
         * programs, since a shell alone loads no locale and reads no disk. It may fail, as not every image
         * has a shell. */
        auto_json json_t *command = json_pack("{s[sss]}", "command", "/bin/sh", "-c", "env echo");
        (void) guest_run(&spare->vm, token, command, "the warm-up", &(Fault) {});
        return 0;
}

static int prepare(Spare *spare, Fault *fault) {
        const SpareSpec *spec = &spare->spec;
        SpareStage stage = spec->stage;
        auto_snapshot Snapshot snapshot = {};
        Secret token = secret_new();
        Vm *vm = &spare->vm;

        int r = find_snapshot(vm->worker, spec, &snapshot, fault);
        spare->snapshot = snapshot.id;
        if (r >= 0)
                r = insert_row(spare, &snapshot);
        if (r >= 0 && snapshot.kind != SNAPSHOT_BASE)
                r = snapshot_ensure_local(vm->worker, snapshot.id.text, fault);
        if (r >= 0)
                r = stage == SPARE_PRESTARTED ? vm_prestart(vm, &snapshot, spec->shape.disk_mib, fault)
                                              : vm_restore(vm, &snapshot, spec->shape.disk_mib, fault);
        if (r >= 0 && stage == SPARE_ACTIVE)
                r = activate(spare, snapshot.agent_token, token.text, fault);
        if (r >= 0 && stage == SPARE_RESTORED && guest_freeze(vm, snapshot.agent_token, false, NULL) < 0)
                r = fail(fault, FAULT_RUNTIME, "the guest's agent did not answer");

        /* Whoever built the template may have had a hand in its kernel, and nobody pays for a spare. */
        if (r >= 0 && stage == SPARE_RESTORED)
                r = vm_pause(vm, fault);

        vm->is_background = false;
        if (r >= 0)
                r = vm_set_cpu(vm, spec->shape.vcpu, fault);
        if (r < 0 || spare->is_dismissed)
                return r;

        /* The statement may be sent twice, and the second must not bring back a spare that was retired. */
        return db_exec(
                vm->worker->db,
                SQL("UPDATE spares SET stage = $2, agent_token = $3 WHERE id = $1 AND stage = 'starting'",
                    vm->machine.text, spare_stage_name(stage),
                    stage == SPARE_ACTIVE ? token.text : snapshot.agent_token));
}

static int remove_machine(Vm *vm) {
        int r = vm_remove(vm, &(Fault) {});

        return r < 0 ? r : db_exec(vm->worker->db, SQL("DELETE FROM spares WHERE id = $1", vm->machine.text));
}

/* If the row is gone, a create has taken the spare, and the machine must stay. */
static void retire(Spare *spare) {
        Worker *worker = spare->vm.worker;

        int r = db_exec(worker->db,
                        SQL("UPDATE spares SET stage = 'retired' WHERE id = $1", spare->vm.machine.text));
        if (r > 0)
                r = remove_machine(&spare->vm);
        if (r < 0)
                log_errno(r, "Cannot remove the spare VM %s", spare->vm.machine.text);
        garbage_announce(worker);
}

static void record_outcome(Spare *spare, int result, Fault *fault) {
        spare->status = result < 0 ? SPARE_HAS_FAILED : SPARE_IS_READY;
        spare->ready_at = monotonic();
        if (result < 0) {
                fault_ensure(fault, result);
                log_warning("Cannot make a spare VM: %s", fault->message);
                vm_log_console(&spare->vm);
        }
        if (spare->spec.pool)
                (void) db_exec(spare->vm.worker->db,
                               SQL("UPDATE warm_pools SET problem = $2 "
                                   "WHERE name = $1 AND problem IS DISTINCT FROM $2",
                                   spare->spec.pool, result < 0 ? fault->message : NULL));
        refill_now(spare->vm.worker);
}

static void run(void *userdata) {
        auto_free Spare *spare = userdata;
        Worker *worker = spare->vm.worker;
        Fault fault = {};

        int r = prepare(spare, &fault);
        record_outcome(spare, r, &fault);
        while (r >= 0 && !spare->is_taken && !spare->is_dismissed && !pidfd_has_exited(spare->vm.pidfd))
                r = task_wait_fd(spare->vm.pidfd, EPOLLIN, NEVER);

        if (!spare->is_taken)
                retire(spare);
        else if (!spare->spec.pool)
                (void) snapshot_note_use(worker, &spare->spec.snapshot.id);
        for (usec_t deadline = after(FAILURE_DELAY);
             r < 0 && !spare->is_dismissed && task_park(deadline) >= 0;)
                continue;

        LIST_REMOVE(spare, link);
        vm_done(&spare->vm);
        spare_spec_done(&spare->spec);
        refill_soon(worker);
}

int spare_start(Worker *worker, const SpareSpec *spec) {
        auto_free Spare *spare = malloc(sizeof(Spare));
        if (!spare)
                return -ENOMEM;

        *spare = (Spare) { .vm = VM_INIT(worker, uuid_new()), .clock_offset = wall_clock() - monotonic() };
        spare->vm.driver = worker->driver;
        spare->vm.is_background = true;

        int r = task_spawn(run, spare, &spare->task);
        if (r < 0)
                return r;

        spare->spec = spare_spec_copy(spec);
        LIST_INSERT_HEAD(&worker->spares, spare, link);
        TAKE_PTR(spare);
        return 0;
}

void spare_dismiss(Spare *spare) {
        spare->is_dismissed = true;
        task_wake(spare->task);
}

bool spare_hand_over(Vm *vm) {
        Spare *spare;

        LIST_FOREACH(spare, &vm->worker->spares, link)
                if (streq(spare->vm.machine.text, vm->machine.text)) {
                        bool is_warm = spare->spec.stage != SPARE_PRESTARTED;

                        /* These are duplicates, since the spare's task may still be waiting on its own. */
                        vm->pidfd = fcntl(spare->vm.pidfd, F_DUPFD_CLOEXEC, 0);
                        vm->console = fcntl(spare->vm.console, F_DUPFD_CLOEXEC, 0);
                        spare->is_taken = true;
                        metric_count("space_creates_total",
                                     is_warm ? "start=\"warm\"" : "start=\"prestarted\"", 1);
                        refill_note_create(vm->worker, &spare->snapshot, is_warm);
                        task_wake(spare->task);
                        return true;
                }
        return false;
}

int spares_remove_retired(Worker *worker) {
        auto_json json_t *rows = NULL;

        int r = db_rows(
                worker->db, &rows,
                SQL("SELECT id FROM spares WHERE node_id = $1 AND stage = 'retired'", worker->node.text));
        for_each_item(row, rows) {
                Vm vm = VM_INIT(worker, (Uuid) {});

                if (r >= 0)
                        r = uuid_parse(field_text(row, "id"), &vm.machine);
                if (r >= 0)
                        r = remove_machine(&vm);
        }
        return r;
}
