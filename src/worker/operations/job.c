/* job.c: see job.h. */
#include "worker/operations/job.h"

#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/base/text.h"
#include "lib/model/checkpoint.h"
#include "lib/model/idle_policy.h"
#include "lib/task/journal.h"
#include "lib/task/stopwatch.h"
#include "worker/operations/idle.h"
#include "worker/warm/refill.h"

#define OWN_ROW " WHERE id = $1 AND node_id = $2 AND generation = $3 "
/* For a write that a crash of the database may lose: the step then starts over, with a new VM. */
#define FLUSH_UNLESS(condition)                                                                              \
        " set_config('synchronous_commit', CASE WHEN " condition " THEN 'off' ELSE 'on' END, true)"
#define OWN_ROW_OF(job) job_text(job, "id"), (job)->worker->node.text, field_int((job)->sandbox, "generation")

/* Otherwise an automatic action that fails would be tried again at once, without end. */
#define IDLE_RETRY_DELAY MINUTE
#define WOKEN_LIFETIME_MIN (5 * MINUTE) /* As in E2B, for a sandbox that traffic woke. */

void job_done(Job *job) {
        job->vm->volumes = NULL;
        json_decref(TAKE_PTR(job->sandbox));
}

/* Runs an update that returns the sandbox's row, and takes that as the job's. */
static int write_row(Job *job, const Query *query) {
        json_t *row = NULL;

        int r = db_row(job->worker->db, &row, query);
        if (r <= 0)
                return r < 0 ? r : -ESTALE;

        json_decref(job->sandbox);
        job->sandbox = row;
        job->vm->volumes = field(row, "volumes");
        return 0;
}

typedef struct Change {
        Job *job;
        const char *state;
        usec_t idle_check_at;
} Change;

static int write_state(Job *job, const char *state, bool woke) {
        /* The reason belongs to the state: an operation that changes nothing leaves it alone. */
        return write_row(job, SQL("UPDATE sandboxes SET state = $4, updated_at = now(), "
                                  " state_reason = CASE WHEN state = $4 THEN state_reason ELSE $5 END, "
                                  " state_message = CASE WHEN state = $4 THEN state_message ELSE $6 END, "
                                  " accessed_at = CASE WHEN $9 THEN now() ELSE accessed_at END, "
                                  " commanded_at = CASE WHEN $9 THEN now() ELSE commanded_at END, "
                                  " guest_active_at = CASE WHEN $9 THEN now() ELSE guest_active_at END, "
                                  " state_operation_id = $7, agent_token = $8" OWN_ROW "RETURNING *",
                                  OWN_ROW_OF(job), state, job->reason, job->message,
                                  field_text(job->operation, "id"), job_text(job, "agent_token"), woke));
}

static int begin(void *userdata) {
        const Change *change = userdata;
        Job *job = change->job;

        int r = write_state(job, change->state ? change->state : job_text(job, "state"), false);
        if (r >= 0)
                r = db_exec(
                        job->worker->db,
                        SQL("UPDATE operations SET state = 'running', started_at = coalesce(started_at, now()), "
                            " updated_at = now() WHERE id = $1 AND completed_at IS NULL RETURNING" FLUSH_UNLESS(
                                    "$2"),
                            field_text(job->operation, "id"),
                            STR_IN_SET(change->state, "creating", "restoring")));
        return r == 0 ? -ECANCELED : MIN(r, 0);
}

int job_begin(Job *job, const char *passing_state) {
        return db_transact(job->worker->db, begin, &(Change) { .job = job, .state = passing_state });
}

int job_record_vm(Job *job, const char *kit, const char *snapshot) {
        /* Also matches the next generation, in case a first try committed and its reply was lost. */
        return write_row(job,
                         SQL("UPDATE sandboxes SET generation = $3::bigint + 1, driver = $4, kit = $5, "
                             " snapshot_id = $6 "
                             "WHERE id = $1 AND node_id = $2 AND generation IN ($3, $3::bigint + 1) "
                             "RETURNING *," FLUSH_UNLESS(
                                     "state = 'creating' OR $6::uuid IS NOT NULL AND state = 'restoring'"),
                             OWN_ROW_OF(job), job->vm->driver->name, kit, snapshot));
}

int job_record_snapshot(Job *job, const char *snapshot) {
        return write_row(job, SQL("UPDATE sandboxes SET snapshot_id = $4" OWN_ROW "RETURNING *",
                                  OWN_ROW_OF(job), snapshot));
}

int job_record_update(Job *job, const json_t *changes) {
        return write_row(
                job,
                SQL("UPDATE sandboxes SET metadata = coalesce($4::jsonb->'metadata', metadata), "
                    " requested = requested || coalesce($4->'resources', '{}'), "
                    " auto_lifecycle = coalesce($4->'auto_lifecycle', auto_lifecycle), "
                    " e2b_network = coalesce($4->'e2b_network', e2b_network), "
                    " network_policy = nullif(coalesce($4->'network_policy', network_policy), 'null')" OWN_ROW
                    "RETURNING *",
                    OWN_ROW_OF(job), changes));
}

int job_record_sizes(Job *job, int64_t disk_mib, const json_t *volumes) {
        return write_row(job, SQL("UPDATE sandboxes SET disk_mib = $4, volumes = $5" OWN_ROW "RETURNING *",
                                  OWN_ROW_OF(job), disk_mib, volumes));
}

static int close_sessions_since(Job *job, const char *snapshot) {
        return db_exec(
                job->worker->db,
                SQL("UPDATE sessions SET state = 'closed', request = NULL, updated_at = now() "
                    "WHERE sandbox_id = $1 AND state IN ('attaching', 'open') AND target IS NULL "
                    " AND ($2::uuid IS NULL OR first_attached_at > (SELECT created_at FROM snapshots WHERE id = $2))",
                    job_text(job, "id"), snapshot));
}

int job_close_sessions(Job *job) {
        return close_sessions_since(job, NULL);
}

int job_record_rollback(Job *job, const char *capture, bool with_memory) {
        const char *memory = with_memory ? capture : NULL;

        int r = write_row(
                job,
                SQL("UPDATE sandboxes SET snapshot_id = $4, arrives_from = NULL, "
                    " vcpu = coalesce((SELECT vcpu FROM snapshots WHERE id = $4), vcpu), "
                    " memory_mib = coalesce((SELECT memory_mib FROM snapshots WHERE id = $4), memory_mib)" OWN_ROW
                    "RETURNING *",
                    OWN_ROW_OF(job), memory));
        return r < 0 ? r : close_sessions_since(job, memory);
}

int job_record_arrival(Job *job) {
        return write_row(
                job,
                SQL("WITH landed AS (UPDATE volumes SET arrives_from = NULL WHERE last_owner_id = $1 AND node_id = $2) "
                    "UPDATE sandboxes SET arrives_from = NULL" OWN_ROW "RETURNING *",
                    OWN_ROW_OF(job)));
}

/* The time for which it was held does not count as idle time. */
int job_record_release(Job *job) {
        return write_row(job, SQL("UPDATE sandboxes SET held_since = NULL, guest_active_at = now(), "
                                  " updated_at = now()" OWN_ROW "RETURNING *",
                                  OWN_ROW_OF(job)));
}

int job_record_checkpoint_policy(Job *job, const json_t *policy) {
        return write_row(
                job,
                SQL("UPDATE sandboxes SET checkpoint_policy = $4, "
                    " checkpoint_at = now() + ($4::jsonb->>'interval_seconds')::bigint * interval '1 second'" OWN_ROW
                    "RETURNING *",
                    OWN_ROW_OF(job), policy));
}

static int admit_again(void *userdata) {
        Job *job = userdata;
        Shape shape = shape_of(job->sandbox);

        shape.disk_mib = 0; /* It never gave its disk up. */
        return admit(job->worker->db, holder_of(job->sandbox), shape, &job->fault);
}

int job_admit(Job *job) {
        return db_transact(job->worker->db, admit_again, job);
}

/* A sandbox that crashed keeps the end that it had if that is its deletion. */
static int restart_lifetime(Job *job, const char *state, bool woke) {
        const json_t *lifetime = field(job->sandbox, "lifetime");
        int64_t seconds = field_int_or(lifetime, woke ? "seconds" : "paused_seconds", -1);
        bool was_asked = STR_IN_SET(job->reason, "requested", "idle", "node_shutdown", "node_drained");

        if (!lifetime || (!woke && (!STR_IN_SET(state, "suspended", "stopped") ||
                                    (!was_asked && field_is(lifetime, "action", "delete")))))
                return 0;
        if (woke && field_is(job->operation, "reason", "access"))
                seconds = MAX(seconds, WOKEN_LIFETIME_MIN / SEC);
        return write_row(
                job,
                SQL("UPDATE sandboxes SET ends_at = now() + nullif($4::bigint, -1) * interval '1 second', "
                    " started_at = CASE WHEN $5 THEN now() ELSE started_at END" OWN_ROW "RETURNING *",
                    OWN_ROW_OF(job), seconds, woke));
}

/* What follows from being in a state, however the sandbox got there. */
static int apply_consequences(Job *job, const char *state) {
        if (!STR_IN_SET(state, "stopped", "failed", "deleted"))
                return 0;

        /* With no memory to keep, it can take the shape that was last asked for. */
        int r = write_row(
                job,
                SQL("UPDATE sandboxes SET snapshot_id = NULL, agent_token = NULL, "
                    " vcpu = coalesce((requested->>'vcpu')::bigint, vcpu), "
                    " memory_mib = coalesce((requested->>'memory_mib')::bigint, memory_mib), "
                    " env = CASE WHEN state = 'deleted' THEN '{}' ELSE env END, "
                    " manifest = CASE WHEN state = 'deleted' THEN manifest - 'env' ELSE manifest END" OWN_ROW
                    "RETURNING *",
                    OWN_ROW_OF(job)));
        if (r >= 0 && streq(state, "deleted"))
                r = db_exec(job->worker->db, SQL("UPDATE sessions SET request = NULL WHERE sandbox_id = $1",
                                                 job_text(job, "id")));
        return r < 0 ? r : job_close_sessions(job);
}

static int hand_over(Job *job) {
        Consumer holder = holder_of(job->sandbox);
        const Move *move = &job->move;

        holder.node = move->node.text;
        int r = admit_to_node(job->worker->db, holder, move->shape, &(Fault) {});
        return r < 0 ? r
                     : db_queue(job->worker->db, SQL("SELECT move_sandbox($1, $2, nullif($3, '')::uuid)",
                                                     holder.id, move->node.text, move->origin.text));
}

static int finish(void *userdata) {
        Change *change = userdata;
        Job *job = change->job;
        bool failed = job->fault.kind != FAULT_NONE;
        bool woke = !failed && streq(change->state, "running") &&
                    STR_IN_SET(field_text(job->operation, "verb"), "create", "wake", "resume", "restore",
                               "start", "rollback_and_wake");

        int r = write_state(job, change->state, woke);
        if (r >= 0)
                r = apply_consequences(job, change->state);
        if (r >= 0 && field(job->sandbox, "checkpoint_policy") &&
            (woke || field_is(job->operation, "reason", "periodic"))) {
                auto_json json_t *policy = json_incref(field(job->sandbox, "checkpoint_policy"));
                r = job_record_checkpoint_policy(job, policy);
        }
        if (r >= 0 && job->changes_state)
                r = restart_lifetime(job, change->state, woke);
        if (r < 0)
                return r;

        usec_t time = wall_clock(), next = policy_next_event(job->sandbox, time).at;
        change->idle_check_at = failed && field_is(job->operation, "reason", "idle")
                                        ? MAX(next, time + IDLE_RETRY_DELAY)
                                        : next;
        change->idle_check_at = MIN(change->idle_check_at, checkpoint_row_due_at(job->sandbox));
        r = idle_store_check(job->worker, job_text(job, "id"), change->idle_check_at);
        if (r >= 0 && job->move.node.text[0])
                r = hand_over(job);
        if (r < 0 || !job->operation)
                return r;

        auto_json json_t *stages = stopwatch_to_json();
        return db_queue(
                job->worker->db,
                SQL("UPDATE operations SET state = $2, result_state = $3, error_code = $4, error_message = $5, "
                    " stages = $6, input = NULL, completed_at = now(), updated_at = now() "
                    "WHERE id = $1 AND completed_at IS NULL",
                    field_text(job->operation, "id"), failed ? "failed" : "succeeded", change->state,
                    failed ? fault_code(&job->fault) : NULL, failed ? job->fault.message : NULL, stages));
}

static void measure(const Job *job) {
        const char *labels = FORMAT("action=\"%s\"", field_text_or(job->operation, "verb", ""));
        usec_t accepted;

        if (!job->operation)
                metric_count("space_vm_exits_total", "", 1);
        else if (job->fault.kind != FAULT_NONE)
                metric_count("space_operation_failures_total", labels, 1);
        else if (timestamp_parse(field_text(job->operation, "created_at"), &accepted) >= 0)
                metric_observe("space_operation_duration_seconds", labels, wall_clock() - accepted);
}

static void write_to_journal(const Job *job) {
        const char *operation = field_text(job->operation, "id"), *sandbox = job_text(job, "id"),
                   *verb = field_text_or(job->operation, "verb", "exit"),
                   *code = job->fault.kind != FAULT_NONE ? fault_code(&job->fault) : "";

        journal_write(FORMAT("MESSAGE=sbx_%s %s: %s %s", sandbox, verb, job_text(job, "state"), code),
                      FORMAT("PRIORITY=%d", LOG_INFO), FORMAT("ACTION=%s", verb),
                      FORMAT("ERROR_CODE=%s", code),
                      FORMAT("ORGANIZATION_ID=org_%s", job_text(job, "organization_id")),
                      FORMAT("SANDBOX_ID=sbx_%s", sandbox),
                      operation ? FORMAT("OPERATION_ID=op_%s", operation) : NULL);
}

int job_finish(Job *job, const char *state) {
        /* The state may be borrowed from the row, which each write replaces. */
        auto_free char *copy = strdup(state);
        Change change = { .job = job, .state = copy };

        int r = copy ? db_transact(job->worker->db, finish, &change) : -ENOMEM;
        if (r >= 0) {
                idle_check_by(job->worker, change.idle_check_at);
                if (STR_IN_SET(field_text(job->operation, "verb"), "suspend", "capture", "fork",
                               "checkpoint"))
                        chore_poke(&job->worker->uploads);
                measure(job);
                write_to_journal(job);
        }
        if (job->changes_state)
                stock_review(job->worker);
        return MIN(r, 0);
}
