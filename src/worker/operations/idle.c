/* idle.c: finds the sandboxes whose idle_check_at has come, and queues what is due for each.
 *
 * There is one timer, for the earliest check that any sandbox of the node needs. Activity only moves a
 * deadline later, so it needs no notification: a check that comes too early just sets the next one. */
#include "worker/operations/idle.h"

#include "lib/base/log.h"
#include "lib/model/checkpoint.h"
#include "lib/model/idle_policy.h"
#include "worker/guest/guest.h"

#define BATCH_SIZE 64

/* Starting a check moves idle_check_at this far ahead, so that a check which fails is made again. */
#define CHECK_LEASE (30 * SEC)

/* The timer runs on the monotonic clock and the deadlines on the wall clock, which may be stepped. */
#define LONGEST_SLEEP (10 * MINUTE)

typedef struct Check {
        Worker *worker;
        Uuid id;
        Uuid operation; /* Chosen beforehand, so that a transaction that is sent twice queues only one. */
        Sandbox sandbox;
        bool guest_is_quiet;
        usec_t next;
} Check;

int idle_record_check(Worker *worker, const Uuid *sandbox, usec_t time) {
        Timestamp timestamp = timestamp_format(time == NEVER ? 0 : time);

        return db_queue(worker->db, SQL("UPDATE sandboxes SET idle_check_at = $2 WHERE id = $1",
                                        sandbox->text, time == NEVER ? NULL : timestamp.text));
}

void idle_check_by(Worker *worker, usec_t time) {
        if (time >= worker->idle_check_at)
                return;

        worker->idle_check_at = time;
        task_wake(worker->idle_task);
}

static int lock_and_load(Check *check) {
        Db *db = check->worker->db;

        int r = db_exec(db, SQL("SELECT FROM sandboxes WHERE id = $1 FOR NO KEY UPDATE", check->id.text));
        if (r < 0)
                return r;

        return sandbox_fetch(db, &check->sandbox,
                             SQL("SELECT *, " PENDING_VERBS ", "
                                 " busy_until > now() OR EXISTS (SELECT FROM sessions "
                                 "  WHERE sandbox_id = $1 AND attached_until > now()) AS is_in_use "
                                 "FROM sandboxes WHERE id = $1",
                                 check->id.text));
}

static int queue_checkpoint(const Check *check) {
        const NewCheckpoint checkpoint = {
                .id = check->operation,
                .sandbox = &check->id,
                .type = checkpoint_type_parse(field_text(check->sandbox.checkpoint_policy, "type")),
                .is_periodic = true,
        };

        return checkpoint_queue(check->worker->db, &checkpoint);
}

static int queue_action(const Check *check, Verb verb) {
        return operation_queue(check->worker->db,
                               &(NewOperation) { check->operation, &check->id, verb, .reason = REASON_IDLE });
}

/* Decides under the row lock, so that a call which arrives now either counts as activity or finds the
 * operation queued. Returns 1 if the decision depends on whether the guest is busy. */
static int decide(void *userdata) {
        Check *check = userdata;
        const Sandbox *sandbox = &check->sandbox;

        int r = lock_and_load(check);
        if (r <= 0)
                return r;

        usec_t time = wall_clock();
        IdleEvent event = idle_next_event(sandbox, field_bool(sandbox->row, "is_in_use"), time);

        /* A sandbox with an operation in its queue needs no check: the end of that operation sets the next.
         * The end that its key's bounds give it does not wait for that, or a queue that is never empty would
         * put it off for ever. */
        check->next = NEVER;
        if (sandbox_delete_at(sandbox) <= time && !SET_HAS(sandbox->queue.verbs, VERB_DELETE))
                r = queue_action(check, VERB_DELETE);
        else if (sandbox->queue.length > 0)
                r = 0;
        else if (event.at > time && checkpoint_due_at(sandbox) <= time)
                r = queue_checkpoint(check);
        else if (event.at > time)
                check->next = MIN(event.at, checkpoint_due_at(sandbox));
        else if (event.waits_for_quiet_guest && !check->guest_is_quiet)
                return 1;
        else
                r = queue_action(check, event.action);

        if (r >= 0)
                r = idle_record_check(check->worker, &check->id, check->next);
        return MIN(r, 0);
}

/* Each check has a task of its own, because it may wait for a guest. */
static void run_check(void *userdata) {
        auto_free Check *check = userdata;
        Db *db = check->worker->db;

        int r = db_transact(db, decide, check);
        while (r > 0) {
                /* A held guest counts as busy: it has work to do, and the node keeps it from doing it. */
                check->guest_is_quiet = !sandbox_is_held(&check->sandbox) &&
                                        !guest_is_busy(check->id.text, check->sandbox.agent_token);
                if (!check->guest_is_quiet)
                        r = db_exec(db, SQL("UPDATE sandboxes SET guest_active_at = now() WHERE id = $1",
                                            check->id.text));
                if (r >= 0)
                        r = db_transact(db, decide, check);
        }
        if (r >= 0)
                idle_check_by(check->worker, check->next);
        sandbox_done(&check->sandbox);
}

static int start_due_checks(Worker *worker) {
        auto_json json_t *due = NULL, *earliest = NULL;
        Timestamp time = timestamp_format(wall_clock()), lease = timestamp_format(wall_clock() + CHECK_LEASE);

        int r = db_rows(worker->db, &due,
                        SQL("UPDATE sandboxes SET idle_check_at = $3 WHERE id IN (SELECT id FROM sandboxes "
                            " WHERE node_id = $1 AND idle_check_at <= $2 LIMIT $4) RETURNING id",
                            worker->node.text, time.text, lease.text, BATCH_SIZE));
        for_each_item(row, due) {
                Check *check = malloc(sizeof(Check));
                if (!check)
                        return -ENOMEM;

                *check = (Check) { .worker = worker, .operation = uuid_new(), .next = NEVER };
                if (uuid_parse(field_text(row, "id"), &check->id) < 0 ||
                    task_spawn(run_check, check, NULL) < 0)
                        free(check);
        }

        if (r >= 0)
                r = db_row(worker->db, &earliest,
                           SQL("SELECT min(idle_check_at) AS at FROM sandboxes WHERE node_id = $1",
                               worker->node.text));

        usec_t next;
        if (timestamp_parse(field_text(earliest, "at"), &next) >= 0)
                worker->idle_check_at = MIN(worker->idle_check_at, next);
        return r;
}

static void watch_deadlines(void *userdata) {
        Worker *worker = userdata;

        for (;;) {
                usec_t time = wall_clock();
                if (worker->idle_check_at > time) {
                        (void) task_park(after(MIN(worker->idle_check_at - time, LONGEST_SLEEP)));
                        continue;
                }

                worker->idle_check_at = NEVER;
                int r = start_due_checks(worker);
                if (r < 0) {
                        log_errno(r, "Cannot look for idle sandboxes, and will try again");
                        worker->idle_check_at = wall_clock() + CHECK_LEASE;
                }
        }
}

int idle_start(Worker *worker) {
        worker->idle_check_at = 0;
        return task_spawn(watch_deadlines, worker, &worker->idle_task);
}
