/* spare.c: see spare.h. Each has a task, from its row's insert to its end. */
#include "worker/warm/spare.h"

#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "worker/cleanup/garbage.h"
#include "worker/guest/guest.h"
#include "worker/rack/parcels.h"
#include "worker/snapshots/base.h"
#include "worker/warm/refill.h"

/* One that failed stays listed this long, and its order is not tried meanwhile. */
#define FAILURE_DELAY MINUTE

static int find_snapshot(const Spare *spare, json_t **row, Fault *fault) {
        Worker *worker = spare->vm.worker;
        const json_t *order = spare->order, *manifest = field(order, "manifest");

        *row = json_incref(field(order, "snapshot"));
        if (*row)
                return 0;
        if (!field_bool(manifest, "has_memory") && !field_bool(manifest, "boots"))
                return base_acquire(
                        worker, worker->driver,
                        &(BaseKey) { field_text(order, "digest"), manifest, shape_of(order), false }, row,
                        fault);

        int r = field_bool(manifest, "has_memory") ? base_find_capture(worker, manifest, shape_of(order), row)
                                                   : 0;
        return r == 0 ? fail(fault, FAULT_INVALID,
                             "the template has no saved memory that fits this size and this node, so its sandboxes boot")
                      : r;
}

static int insert_row(const Spare *spare, const json_t *snapshot) {
        Shape shape = shape_of(spare->order);

        return db_exec(
                spare->vm.worker->db,
                SQL("INSERT INTO spares (id, node_id, pool, snapshot_id, template_digest, vcpu, memory_mib, disk_mib, driver, kit) "
                    "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING",
                    spare->vm.machine.text, spare->vm.worker->node.text, field_text(spare->order, "pool"),
                    field_text(snapshot, "id"), field_text(spare->order, "digest"), shape.vcpu,
                    shape.memory_mib, shape.disk_mib, spare->vm.driver->name, field_text(snapshot, "kit")));
}

/* The first command after a restore faults in, or translates, all that starting one takes. This one bears
 * that, and goes past the shell, which loads no locale and reads no disk. */
static int activate(Spare *spare, const char *old_token, const char *token, Fault *fault) {
        auto_json json_t *identity = guest_without_tenant(&spare->vm, field(spare->order, "manifest"),
                                                          shape_of(spare->order)),
                         *command = json_pack("{s[sss]}", "command", "/bin/sh", "-c", "env echo");

        int r = guest_activate(&spare->vm, identity, old_token, token, fault);
        if (r != 0)
                return r < 0 ? r : FAULTED;

        /* Not every image has a shell. */
        (void) guest_run(&spare->vm, token, command, "the warm-up", &(Fault) {});
        return 0;
}

static int prepare(Spare *spare, Fault *fault) {
        const json_t *manifest = field(spare->order, "manifest");
        const char *stage = !manifest                                                       ? "prestarted"
                            : field(manifest, "apps") || field_bool(manifest, "has_memory") ? "restored"
                                                                                            : "active";
        int64_t disk_mib = field_int(spare->order, "disk_mib");
        auto_json json_t *snapshot = NULL;
        Secret token = secret_new();
        Vm *vm = &spare->vm;

        int r = find_snapshot(spare, &snapshot, fault);
        if (r >= 0)
                r = insert_row(spare, snapshot);
        if (r >= 0 && field(snapshot, "sandbox_id"))
                r = snapshot_provide(vm->worker, field_text(snapshot, "id"), fault);
        if (r >= 0)
                r = manifest ? vm_restore(vm, snapshot, disk_mib, fault)
                             : vm_prestart(vm, snapshot, disk_mib, fault);
        if (r >= 0 && streq(stage, "active"))
                r = activate(spare, field_text(snapshot, "agent_token"), token.text, fault);
        if (r >= 0 && streq(stage, "restored") &&
            guest_freeze(vm, field_text(snapshot, "agent_token"), false, NULL) < 0)
                r = fail(fault, FAULT_RUNTIME, "the guest's agent did not answer");

        vm->is_background = false;
        if (r >= 0)
                r = vm_set_cpu(vm, field_int(spare->order, "vcpu"), fault);
        if (r < 0 || spare->is_dismissed)
                return r;

        /* Only from "starting": a repeat must not bring back one that was retired. */
        return db_exec(
                vm->worker->db,
                SQL("UPDATE spares SET stage = $2, agent_token = $3 WHERE id = $1 AND stage = 'starting'",
                    vm->machine.text, stage,
                    streq(stage, "active") ? token.text : field_text(snapshot, "agent_token")));
}

static int remove_machine(Vm *vm) {
        int r = vm_remove(vm, &(Fault) {});

        return r < 0 ? r : db_exec(vm->worker->db, SQL("DELETE FROM spares WHERE id = $1", vm->machine.text));
}

/* If the row is gone, the machine is a sandbox's. */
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
        spare->state = result < 0 ? SPARE_FAILED : SPARE_READY;
        spare->ready_at = monotonic();
        if (result < 0) {
                fault_ensure(fault, result);
                log_warning("Cannot make a spare VM: %s", fault->message);
                vm_log_console(&spare->vm);
        }
        if (field(spare->order, "pool"))
                (void) db_exec(
                        spare->vm.worker->db,
                        SQL("UPDATE warm_pools SET problem = $2 WHERE name = $1 AND problem IS DISTINCT FROM $2",
                            field_text(spare->order, "pool"), result < 0 ? fault->message : NULL));
        stock_continue(spare->vm.worker);
}

static void live(void *userdata) {
        auto_free Spare *spare = userdata;
        Worker *worker = spare->vm.worker;
        Fault fault = {};

        int r = prepare(spare, &fault);
        record_outcome(spare, r, &fault);
        while (r >= 0 && !spare->is_taken && !spare->is_dismissed && !pidfd_has_exited(spare->vm.pidfd))
                r = task_wait_fd(spare->vm.pidfd, EPOLLIN, NEVER);

        if (!spare->is_taken)
                retire(spare);
        else if (field(spare->order, "snapshot"))
                (void) base_note_use(worker, field(spare->order, "snapshot"));
        for (usec_t deadline = after(FAILURE_DELAY);
             r < 0 && !spare->is_dismissed && task_park(deadline) >= 0;)
                continue;

        LIST_REMOVE(spare, link);
        vm_done(&spare->vm);
        json_decref(spare->order);
        stock_review(worker);
}

int spare_start(Worker *worker, const json_t *order) {
        auto_free Spare *spare = malloc(sizeof(Spare));
        if (!spare)
                return -ENOMEM;

        *spare = (Spare) { .vm = VM_INIT(worker, uuid_new()), .clock_offset = wall_clock() - monotonic() };
        spare->vm.driver = worker->driver;
        spare->vm.is_background = true;

        int r = task_spawn(live, spare, &spare->task);
        if (r < 0)
                return r;

        spare->order = json_incref((json_t *) order);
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
                        /* Copies, since its task may be waiting on its own. */
                        vm->pidfd = fcntl(spare->vm.pidfd, F_DUPFD_CLOEXEC, 0);
                        vm->console = fcntl(spare->vm.console, F_DUPFD_CLOEXEC, 0);
                        spare->is_taken = true;
                        metric_count("space_creates_total",
                                     field(spare->order, "pool") ? "start=\"warm\"" : "start=\"prestarted\"",
                                     1);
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
