/* runner.c: the loop that looks after one sandbox.
 *
 * A runner keeps nothing between its turns but the VM's descriptors and its checkups. Each turn reads the
 * sandbox's row afresh, so a notification carries no news of its own, and a repeated one does no harm. */
#include "worker/operations/runner.h"

#include "lib/base/log.h"
#include "lib/model/tenancy.h"
#include "lib/task/stopwatch.h"
#include "worker/operations/checkup.h"
#include "worker/operations/execute.h"
#include "worker/operations/holds.h"
#include "worker/operations/idle.h"
#include "worker/snapshots/save.h"
#include "worker/warm/spare.h"

#define RETRY_DELAY (2 * SEC)

/* A new worker does not know when its sandboxes had their last checkups, and gives them one at this pace. */
#define FIRST_CHECKUPS_APART (20 * MSEC)

typedef struct Runner {
        Vm vm;
        Checkups checkups;
        Task *task;
        atomic_bool is_notified; /* Since its turn began. */
        bool took_spare;         /* And has not had a turn since. */
} Runner;

/* One round trip gets all that a turn needs: the sandbox, the head of its queue, and the fork that this is a
 * part of. Returns 0 if the sandbox is not this node's. */
static int load_sandbox(Job *job) {
        return sandbox_fetch(
                job->worker->db, &job->sandbox,
                SQL("SELECT *, "
                    " (SELECT to_jsonb(operations) || jsonb_build_object('fork', "
                    "   (SELECT to_jsonb(fork) FROM operations AS fork WHERE fork.id = operations.group_id)) "
                    "  FROM operations WHERE sandbox_id = sandboxes.id AND completed_at IS NULL "
                    "  ORDER BY position LIMIT 1) AS operation, "
                    " EXISTS (SELECT FROM snapshots WHERE sandbox_id = sandboxes.id "
                    "  AND id IS DISTINCT FROM sandboxes.snapshot_id) AS has_old_snapshots "
                    "FROM sandboxes WHERE id = $1 AND node_id = $2",
                    job->vm->machine.text, job->worker->node.text));
}

/* Records what has happened to a sandbox's VM by itself: its exit, or the end of a hold. Returns 1 if there
 * was such a thing. */
static int check_vm(Job *job) {
        int r = vm_is_alive(job->vm, &job->fault);
        if (r < 0)
                return r;
        if (r == 0)
                return record_vm_exit(job, "the guest shut down or crashed, or the node lost its VM") < 0
                               ? -EIO
                               : 1;
        if (!sandbox_is_held(&job->sandbox) || !hold_is_released(job->worker, job->sandbox.id.text))
                return 0;

        /* If the VM is held again already, its operations must not wait for that hold to end. */
        r = hold_record_release(job);
        return r == -ENOSPC ? 0 : r < 0 ? r : 1;
}

/* Returns 1, or 0 if the operation cannot run yet. */
static int run_operation(Runner *runner, Job *job, json_t *row) {
        int r = operation_decode(row, &job->operation);
        if (r >= 0 && field(row, "fork"))
                r = operation_decode(field(row, "fork"), &job->fork);
        if (r < 0)
                return r;

        /* A fork's children cannot start before the parent's capture exists. The database notifies their
         * runners when the fork ends. */
        if (job->fork.row && !operation_has_ended(&job->fork))
                return 0;

        r = execute_operation(job);

        /* A VMM that hangs first shows as an operation that fails. */
        if (job->fault.kind == FAULT_RUNTIME)
                runner->checkups.due_at = 0;
        return r < 0 ? r : 1;
}

/* Does the most urgent thing that the sandbox needs. Returns 1 if there may be more to do, or 0. */
static int take_turn(Runner *runner) {
        Vm *vm = &runner->vm;
        auto_cleanup(job_done) Job job = { .worker = vm->worker, .vm = vm };

        stopwatch_restart();
        int r = load_sandbox(&job);
        if (r <= 0) {
                vm_done(vm);
                return r;
        }

        auto_json json_t *operation = json_incref(field(job.sandbox.row, "operation"));
        vm->driver = driver_by_name(job.sandbox.driver);
        vm->volumes = job.sandbox.volumes;
        task_set_party(task_current(), job.sandbox.organization.text);

        /* A guest that gets no command must not be without its tenancy for long, or it would sample no
         * metrics. */
        if (runner->took_spare && !operation && tenancy_may_be_owed(&job.sandbox))
                runner->checkups.due_at = after(SEC);
        runner->took_spare = false;

        if (IS_ONE_OF(job.sandbox.state, STATE_RUNNING, STATE_PAUSED)) {
                r = check_vm(&job);
                if (r == 0 && !operation && monotonic() >= runner->checkups.due_at)
                        r = checkup_run(&job, &runner->checkups, &runner->is_notified);
                if (r != 0)
                        return r;
        } else if (!operation)
                vm_done(vm);

        if (operation)
                return run_operation(runner, &job, operation);
        if (!field_bool(job.sandbox.row, "has_old_snapshots"))
                return 0;
        return snapshot_remove_selected(
                vm->worker, SQL("SELECT id FROM old_snapshots WHERE sandbox_id = $1 AND node_id = $2",
                                vm->machine.text, vm->worker->node.text));
}

/* The task ends when the sandbox has neither work nor a VM. While it has a VM, the task waits for that to
 * exit, for a notification or for the next checkup. */
static void run(void *userdata) {
        auto_free Runner *runner = userdata;
        Worker *worker = runner->vm.worker;

        while (!worker->driver)
                (void) wait_queue_wait(&worker->progress, NEVER);

        for (;;) {
                runner->is_notified = false;
                int r = take_turn(runner);
                if (r < 0) {
                        log_errno(r, "Cannot look after the sandbox %s, and will try again",
                                  runner->vm.machine.text);
                        task_sleep(RETRY_DELAY);
                }
                if (r != 0 || runner->is_notified)
                        continue;

                if (runner->vm.pidfd < 0)
                        break;

                /* A checkup that is due stays so while the sandbox is in a passing state. */
                usec_t soonest = after(RETRY_DELAY);
                r = task_wait_fd(runner->vm.pidfd, EPOLLIN, MAX(runner->checkups.due_at, soonest));
                if (r < 0 && r != -ETIMEDOUT)
                        task_sleep(RETRY_DELAY);
        }
        uuid_index_remove(&worker->runners, &runner->vm.machine);
}

/* Returns the sandbox's runner if it had to start one, or else NULL. */
static Runner *notify(Worker *worker, const char *sandbox) {
        Uuid id;

        if (uuid_parse(sandbox, &id) < 0)
                return NULL;

        Runner *runner = UUID_INDEX_FIND(&worker->runners, id.text, Runner, vm.machine);
        if (runner) {
                runner->is_notified = true;
                task_wake(runner->task);
                return NULL;
        }

        runner = malloc(sizeof(Runner));
        if (runner)
                *runner = (Runner) { .vm = VM_INIT(worker, id) };
        if (!runner || uuid_index_add(&worker->runners, &runner->vm.machine) < 0 ||
            task_spawn(run, runner, &runner->task) < 0) {
                /* The operation would wait for ever, so the worker exits, and the next one finds it. */
                log_errno(-ENOMEM, "Cannot start a task for the sandbox %s", id.text);
                sd_event_exit(task_event(), EXIT_FAILURE);
                if (runner)
                        uuid_index_remove(&worker->runners, &runner->vm.machine);
                free(runner);
                return NULL;
        }
        checkup_schedule(worker, &runner->checkups);

        /* A create that took an active spare has ended without a job, so nothing has set the idle timer. */
        runner->took_spare = spare_hand_over(&runner->vm);
        if (runner->took_spare)
                idle_check_by(worker, wall_clock() + SEC);
        return runner;
}

void runner_notify(Worker *worker, const char *sandbox) {
        (void) notify(worker, sandbox);
}

int runner_notify_all(Worker *worker) {
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM sandboxes WHERE node_id = $1 AND (state IN ('running', 'paused') "
                            " OR id IN (SELECT sandbox_id FROM operations WHERE completed_at IS NULL) "
                            " OR EXISTS (SELECT FROM snapshots WHERE sandbox_id = sandboxes.id "
                            "  AND id IS DISTINCT FROM sandboxes.snapshot_id))",
                            worker->node.text));
        usec_t checkup_at = monotonic();

        for_each_item(row, rows) {
                Runner *started = notify(worker, field_text(row, "id"));

                if (started)
                        started->checkups.due_at = checkup_at += FIRST_CHECKUPS_APART;
        }
        return MIN(r, 0);
}
