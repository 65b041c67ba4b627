/* idle.c: see idle.h. */
#include "worker/operations/idle.h"

#include "lib/base/log.h"
#include "lib/model/checkpoint.h"
#include "lib/model/idle_policy.h"
#include "worker/guest/guest.h"

#define BATCH_SIZE 64

/* A check holds its sandbox for this long, and is made again if it came to nothing. */
#define CHECK_LEASE (30 * SEC)

/* The timer runs on the monotonic clock and the deadlines on the wall clock, which may be stepped. */
#define LONGEST_SLEEP (10 * MINUTE)

typedef struct Check {
        Worker *worker;
        Uuid sandbox, operation;
        bool guest_is_quiet;
        usec_t next;
        json_t *row;
} Check;

int idle_store_check(Worker *worker, const char *sandbox, usec_t time) {
        Timestamp timestamp = timestamp_format(time == NEVER ? 0 : time);

        return db_queue(worker->db, SQL("UPDATE sandboxes SET idle_check_at = $2 WHERE id = $1", sandbox,
                                        time == NEVER ? NULL : timestamp.text));
}

void idle_check_by(Worker *worker, usec_t time) {
        if (time >= worker->idle_check_at)
                return;

        worker->idle_check_at = time;
        task_wake(worker->idle_task);
}

/* Under the row lock, so that a call which arrives now either comes first or finds the operation queued.
 * Returns 1 if it must be known first whether the guest is busy. */
static int decide(void *userdata) {
        Check *check = userdata;
        Db *db = check->worker->db;

        int r = db_exec(db,
                        SQL("SELECT FROM sandboxes WHERE id = $1 FOR NO KEY UPDATE", check->sandbox.text));
        if (r >= 0)
                r = db_row(db, &check->row,
                           SQL("SELECT *, " PENDING_VERBS
                               ", busy_until > now() OR EXISTS (SELECT FROM sessions "
                               " WHERE sandbox_id = $1 AND attached_until > now()) AS streaming "
                               "FROM sandboxes WHERE id = $1",
                               check->sandbox.text));
        if (r <= 0)
                return r;

        /* The end of an operation sets the next check. */
        check->next = NEVER;
        usec_t time = wall_clock();
        IdleEvent event = policy_next_event(check->row, time);
        if (json_array_size(field(check->row, "pending")) > 0)
                r = 0;
        else if (event.at > time && checkpoint_row_due_at(check->row) <= time)
                r = checkpoint_enqueue(db, &check->operation, check->row,
                                       field_text(field(check->row, "checkpoint_policy"), "type"), NULL,
                                       true);
        else if (event.at > time)
                check->next = MIN(event.at, checkpoint_row_due_at(check->row));
        else if (event.waits_for_quiet_guest && !check->guest_is_quiet)
                return 1;
        else
                r = operation_enqueue(db, &check->operation, check->row, verb_name(event.action), "idle",
                                      NULL);

        if (r >= 0)
                r = idle_store_check(check->worker, check->sandbox.text, check->next);
        return MIN(r, 0);
}

/* A task of its own, because it may wait for a guest. */
static void run_check(void *userdata) {
        auto_free Check *check = userdata;
        Db *db = check->worker->db;

        int r = db_transact(db, decide, check);
        while (r > 0) {
                /* A held guest has work to do, and only cannot do it. */
                check->guest_is_quiet =
                        !field(check->row, "held_since") &&
                        !guest_is_busy(check->sandbox.text, field_text(check->row, "agent_token"));
                if (!check->guest_is_quiet)
                        r = db_exec(db, SQL("UPDATE sandboxes SET guest_active_at = now() WHERE id = $1",
                                            check->sandbox.text));
                if (r >= 0)
                        r = db_transact(db, decide, check);
        }
        if (r >= 0)
                idle_check_by(check->worker, check->next);
        json_decref(check->row);
}

static int start_due_checks(Worker *worker) {
        auto_json json_t *due = NULL, *earliest = NULL;
        Timestamp time = timestamp_format(wall_clock()), lease = timestamp_format(wall_clock() + CHECK_LEASE);

        int r = db_rows(worker->db, &due,
                        SQL("UPDATE sandboxes SET idle_check_at = $3 WHERE id IN (SELECT id FROM sandboxes "
                            " WHERE node_id = $1 AND idle_check_at <= $2 LIMIT $4) RETURNING id",
                            worker->node.text, time.text, lease.text, BATCH_SIZE));
        for (size_t i = 0; i < json_array_size(due); i++) {
                Check *check = malloc(sizeof(Check));
                if (!check)
                        return -ENOMEM;

                *check = (Check) { .worker = worker, .operation = uuid_new(), .next = NEVER };
                if (uuid_parse(field_text(json_array_get(due, i), "id"), &check->sandbox) < 0 ||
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
