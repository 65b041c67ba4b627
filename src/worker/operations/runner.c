/* runner.c: see runner.h. */
#include "worker/operations/runner.h"

#include "lib/base/log.h"
#include "lib/task/stopwatch.h"
#include "worker/operations/execute.h"
#include "worker/operations/holds.h"
#include "worker/operations/idle.h"
#include "worker/snapshots/save.h"
#include "worker/warm/spare.h"

#define RETRY_DELAY (2 * SEC)

typedef struct Runner {
        LIST_ENTRY(Runner) link;
        Vm vm;
        Task *task;
        bool poked;
} Runner;

/* Does one thing. Returns 1 if there may be more to do, or 0. */
static int take_turn(Vm *vm) {
        Worker *worker = vm->worker;
        auto_cleanup(job_done) Job job = { .worker = worker, .vm = vm };
        auto_json json_t *operation = NULL;

        stopwatch_restart();
        int r = db_row(
                worker->db, &job.sandbox,
                SQL("SELECT *, (SELECT to_jsonb(operations) || jsonb_build_object('fork', "
                    "  (SELECT to_jsonb(fork) FROM operations AS fork WHERE fork.id = operations.group_id)) FROM operations "
                    "  WHERE sandbox_id = sandboxes.id AND completed_at IS NULL ORDER BY position LIMIT 1"
                    " ) AS operation, "
                    " EXISTS (SELECT FROM snapshots WHERE sandbox_id = sandboxes.id "
                    "  AND id IS DISTINCT FROM sandboxes.snapshot_id) AS has_old_snapshots "
                    "FROM sandboxes WHERE id = $1 AND node_id = $2",
                    vm->machine.text, worker->node.text));
        if (r <= 0) {
                vm_done(vm);
                return r;
        }

        vm->driver = driver_by_name(job_text(&job, "driver"));
        operation = json_incref(field(job.sandbox, "operation"));
        vm->volumes = field(job.sandbox, "volumes");

        if (STR_IN_SET(job_text(&job, "state"), "running", "paused")) {
                r = vm_is_alive(vm, &job.fault);
                if (r <= 0)
                        return r < 0 ? r : lifecycle_record_exit(&job) < 0 ? -EIO : 1;
                if (hold_has_ended(worker, job.sandbox)) {
                        r = hold_record_end(&job);

                        /* If it is held again already, its operations must not wait for that to end. */
                        if (r != -ENOSPC)
                                return r < 0 ? r : 1;
                }
        } else if (!operation)
                vm_done(vm);

        /* The end of the fork has its children looked at again. */
        if (field(operation, "fork") && !field(field(operation, "fork"), "completed_at"))
                return 0;
        if (operation) {
                job.operation = operation;
                r = lifecycle_run(&job);
                return r < 0 ? r : 1;
        }

        if (!field_bool(job.sandbox, "has_old_snapshots"))
                return 0;
        return snapshot_remove_selected(
                worker, SQL("SELECT id FROM old_snapshots WHERE sandbox_id = $1 AND node_id = $2",
                            vm->machine.text, worker->node.text));
}

static void run(void *userdata) {
        auto_free Runner *runner = userdata;
        Worker *worker = runner->vm.worker;

        while (!worker->driver)
                (void) wait_queue_wait(&worker->progress, NEVER);

        for (;;) {
                runner->poked = false;
                int r = take_turn(&runner->vm);
                if (r < 0) {
                        log_errno(r, "Cannot look after the sandbox %s, and will try again",
                                  runner->vm.machine.text);
                        task_sleep(RETRY_DELAY);
                }
                if (r != 0 || runner->poked)
                        continue;

                wait_queue_wake(&worker->progress);
                if (runner->vm.pidfd < 0)
                        break;
                if (task_wait_fd(runner->vm.pidfd, EPOLLIN, NEVER) < 0)
                        task_sleep(RETRY_DELAY);
        }
        LIST_REMOVE(runner, link);
}

void runner_poke(Worker *worker, const char *sandbox) {
        Runner *runner;
        Uuid id;

        if (uuid_parse(sandbox, &id) < 0)
                return;

        LIST_FOREACH(runner, &worker->runners, link)
                if (streq(runner->vm.machine.text, id.text)) {
                        runner->poked = true;
                        task_wake(runner->task);
                        return;
                }

        runner = malloc(sizeof(Runner));
        if (runner)
                *runner = (Runner) { .vm = VM_INIT(worker, id) };
        if (!runner || task_spawn(run, runner, &runner->task) < 0) {
                /* The operation would wait for ever; a fresh worker finds it. */
                log_errno(-ENOMEM, "Cannot start a task for the sandbox %s", id.text);
                sd_event_exit(task_event(), EXIT_FAILURE);
                free(runner);
                return;
        }
        LIST_INSERT_HEAD(&worker->runners, runner, link);

        /* Its create may have ended without a job, which would have set the timer. */
        if (spare_hand_over(&runner->vm))
                idle_check_by(worker, wall_clock() + SEC);
}

int runner_poke_all(Worker *worker) {
        auto_json json_t *rows = NULL;

        int r = db_rows(worker->db, &rows,
                        SQL("SELECT id FROM sandboxes WHERE node_id = $1 AND (state IN ('running', 'paused') "
                            " OR id IN (SELECT sandbox_id FROM operations WHERE completed_at IS NULL) "
                            " OR EXISTS (SELECT FROM snapshots WHERE sandbox_id = sandboxes.id "
                            "  AND id IS DISTINCT FROM sandboxes.snapshot_id))",
                            worker->node.text));
        for (size_t i = 0; i < json_array_size(rows); i++)
                runner_poke(worker, field_text(json_array_get(rows, i), "id"));
        return MIN(r, 0);
}
