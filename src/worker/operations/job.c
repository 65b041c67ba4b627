/* job.c: every write that a job makes to its sandbox's row and its operation's.
 *
 * A job is two transactions with a step between them. job_begin() commits the passing state, so that a worker
 * which is killed during the step leaves a row that says what was going on. job_finish() commits the outcome
 * with all that follows from it: the lifetime, the next idle check, the sessions, a move to another node. The
 * steps use the job_record_ functions for what must be stored in between. */
#include "worker/operations/job.h"

#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/base/text.h"
#include "lib/model/admission.h"
#include "lib/model/checkpoint.h"
#include "lib/model/idle_policy.h"
#include "lib/task/journal.h"
#include "lib/task/stopwatch.h"
#include "worker/operations/idle.h"
#include "worker/warm/refill.h"

/* The condition that fences a write, and its three parameters. */
#define OWN_ROW " WHERE id = $1 AND node_id = $2 AND generation = $3 "
#define OWN_ROW_OF(job) (job)->sandbox.id.text, (job)->worker->node.text, (job)->sandbox.generation

/* Lets the commit return before it is on disk if the condition holds. That is safe for a write whose loss
 * only makes the step start over with a new VM, and it takes a flush off the path of a create or a wake. */
#define FLUSH_UNLESS(condition)                                                                              \
        " set_config('synchronous_commit', CASE WHEN " condition " THEN 'off' ELSE 'on' END, true)"

/* Without this delay, an idle action that fails would be tried again at once, without end. */
#define IDLE_RETRY_DELAY MINUTE

/* space-api writes a use a moment late while the sandbox's deadline is far off, and an update can bring that
 * deadline close. */
#define IDLE_DELAY_AFTER_UPDATE SEC

void job_done(Job *job) {
        job->vm->volumes = NULL;
        sandbox_done(&job->sandbox);
        operation_done(&job->operation);
        operation_done(&job->fork);
}

static bool has_operation(const Job *job) {
        return job->operation.row;
}

static bool has_failed(const Job *job) {
        return job->fault.kind != FAULT_NONE;
}

/* Runs an update that returns the sandbox's row, and takes that as the job's. */
static int write_row(Job *job, const Query *query) {
        int r = sandbox_fetch(job->worker->db, &job->sandbox, query);
        if (r <= 0)
                return r < 0 ? r : -ESTALE;

        job->vm->volumes = job->sandbox.volumes;
        return 0;
}

/* The reason and the message belong to the state, so an operation that keeps the state leaves them alone. A
 * wake restarts the clocks of the idle policy. */
static int write_state(Job *job, SandboxState state, bool woke) {
        /* A node that runs a later release may have queued the operation with a reason that is
         * unknown here. */
        const char *reason = reason_name(job->reason) ?: job->operation.reason_name;

        return write_row(job, SQL("UPDATE sandboxes SET state = $4, updated_at = now(), "
                                  " state_reason = CASE WHEN state = $4 THEN state_reason ELSE $5 END, "
                                  " state_message = CASE WHEN state = $4 THEN state_message ELSE $6 END, "
                                  " accessed_at = CASE WHEN $9 THEN now() ELSE accessed_at END, "
                                  " commanded_at = CASE WHEN $9 THEN now() ELSE commanded_at END, "
                                  " guest_active_at = CASE WHEN $9 THEN now() ELSE guest_active_at END, "
                                  " state_operation_id = $7, agent_token = $8" OWN_ROW "RETURNING *",
                                  OWN_ROW_OF(job), state_name(state), reason, job->message,
                                  uuid_or_null(&job->operation.id), job_agent_token(job), woke));
}

typedef struct Change {
        Job *job;
        SandboxState state;
        usec_t idle_check_at; /* Set by finish(). */
} Change;

static int begin(void *userdata) {
        const Change *change = userdata;
        Job *job = change->job;
        bool starts_new_vm = IS_ONE_OF(change->state, STATE_CREATING, STATE_RESTORING);

        int r = write_state(job, change->state ?: job->sandbox.state, false);
        if (r >= 0)
                r = db_exec(job->worker->db,
                            SQL("UPDATE operations SET state = 'running', updated_at = now(), "
                                " started_at = coalesce(started_at, now()) "
                                "WHERE id = $1 AND completed_at IS NULL RETURNING" FLUSH_UNLESS("$2"),
                                job->operation.id.text, starts_new_vm));
        return r == 0 ? -ECANCELED : MIN(r, 0);
}

int job_begin(Job *job, SandboxState passing) {
        return db_transact(job->worker->db, begin, &(Change) { .job = job, .state = passing });
}

int job_record_vm(Job *job, const char *kit, const Uuid *snapshot) {
        job->new_agent_token = (Secret) {};

        /* Also matches the next generation, in case a first try committed and its reply was lost. */
        return write_row(job,
                         SQL("UPDATE sandboxes SET generation = $3::bigint + 1, driver = $4, kit = $5, "
                             " snapshot_id = $6 "
                             "WHERE id = $1 AND node_id = $2 AND generation IN ($3, $3::bigint + 1) "
                             "RETURNING *," FLUSH_UNLESS(
                                     "state = 'creating' OR $6::uuid IS NOT NULL AND state = 'restoring'"),
                             OWN_ROW_OF(job), job->vm->driver->name, kit, uuid_or_null(snapshot)));
}

int job_record_snapshot(Job *job, const Uuid *snapshot) {
        return write_row(job, SQL("UPDATE sandboxes SET snapshot_id = $4" OWN_ROW "RETURNING *",
                                  OWN_ROW_OF(job), uuid_or_null(snapshot)));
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

/* Closes the command sessions that began after the snapshot was made; with NULL, all of them. */
static int close_sessions_since(Job *job, const char *snapshot) {
        return db_exec(job->worker->db,
                       SQL("UPDATE sessions SET state = 'closed', request = NULL, updated_at = now() "
                           "WHERE sandbox_id = $1 AND state IN ('attaching', 'open') AND target IS NULL "
                           " AND ($2::uuid IS NULL "
                           "  OR first_attached_at > (SELECT created_at FROM snapshots WHERE id = $2))",
                           job->sandbox.id.text, snapshot));
}

int job_close_sessions(Job *job) {
        return close_sessions_since(job, NULL);
}

int job_record_rollback(Job *job, const char *capture, bool with_memory) {
        const char *memory = with_memory ? capture : NULL;

        int r = write_row(job, SQL("UPDATE sandboxes SET snapshot_id = $4, arrives_from = NULL, "
                                   " vcpu = coalesce((SELECT vcpu FROM snapshots WHERE id = $4), vcpu), "
                                   " memory_mib = coalesce((SELECT memory_mib FROM snapshots WHERE id = $4), "
                                   "  memory_mib)" OWN_ROW "RETURNING *",
                                   OWN_ROW_OF(job), memory));
        return r < 0 ? r : close_sessions_since(job, memory);
}

int job_record_arrival(Job *job) {
        return write_row(job, SQL("WITH arrived AS (UPDATE volumes SET arrives_from = NULL "
                                  " WHERE last_owner_id = $1 AND node_id = $2) "
                                  "UPDATE sandboxes SET arrives_from = NULL" OWN_ROW "RETURNING *",
                                  OWN_ROW_OF(job)));
}

int job_record_release(Job *job) {
        /* The time for which the guest was held does not count as idle time. */
        return write_row(job, SQL("UPDATE sandboxes SET held_since = NULL, guest_active_at = now(), "
                                  " updated_at = now()" OWN_ROW "RETURNING *",
                                  OWN_ROW_OF(job)));
}

int job_record_checkpoint_policy(Job *job, const json_t *policy) {
        return write_row(job, SQL("UPDATE sandboxes SET checkpoint_policy = $4, checkpoint_at = now() "
                                  " + ($4::jsonb->>'interval_seconds')::bigint * interval '1 second'" OWN_ROW
                                  "RETURNING *",
                                  OWN_ROW_OF(job), policy));
}

static int admit_again(void *userdata) {
        Job *job = userdata;
        Consumer consumer = sandbox_as_consumer(&job->sandbox);
        Shape shape = job->sandbox.shape;

        consumer.had_its_share = true;
        shape.disk_mib = 0; /* A sandbox keeps its share of the disk while it is not in memory. */
        return admit(job->worker->db, consumer, shape, &job->fault);
}

int job_admit(Job *job) {
        return db_transact(job->worker->db, admit_again, job);
}

/* Sets ends_at for a sandbox that has a lifetime. A wake starts the time that it may run. A suspend or a stop
 * starts the time that it is kept, which may have no end. The exception is a sandbox that is to be deleted at
 * the end of its lifetime, and stopped by accident: it keeps that end, so that a crash does not
 * preserve it. */
static int restart_lifetime(Job *job, bool woke) {
        const json_t *lifetime = job->sandbox.lifetime;
        bool is_saved = IS_ONE_OF(job->sandbox.state, STATE_SUSPENDED, STATE_STOPPED);
        bool was_asked = IS_ONE_OF(job->reason, REASON_REQUESTED, REASON_IDLE, REASON_NODE_SHUTDOWN,
                                   REASON_NODE_DRAINED);
        bool keeps_end = !was_asked && verb_parse(field_text(lifetime, "action")) == VERB_DELETE;

        if (!lifetime || (!woke && (!is_saved || keeps_end)))
                return 0;

        int64_t seconds = woke ? lifetime_after_wake(lifetime, job->operation.reason == REASON_ACCESS)
                               : field_int_or(lifetime, "paused_seconds", -1);
        return write_row(
                job,
                SQL("UPDATE sandboxes SET ends_at = now() + nullif($4::bigint, -1) * interval '1 second', "
                    " started_at = CASE WHEN $5 THEN now() ELSE started_at END" OWN_ROW "RETURNING *",
                    OWN_ROW_OF(job), seconds, woke));
}

/* A sandbox that has no memory left has no snapshot, token or commands either, and can take the shape that
 * was last asked for. A deleted one also loses its environment and its commands' requests, which may be
 * secret. */
static int forget_memory(Job *job) {
        int r = write_row(
                job,
                SQL("UPDATE sandboxes SET snapshot_id = NULL, agent_token = NULL, "
                    " vcpu = coalesce((requested->>'vcpu')::bigint, vcpu), "
                    " memory_mib = coalesce((requested->>'memory_mib')::bigint, memory_mib), "
                    " env = CASE WHEN state = 'deleted' THEN '{}' ELSE env END, "
                    " manifest = CASE WHEN state = 'deleted' THEN manifest - 'env' ELSE manifest END" OWN_ROW
                    "RETURNING *",
                    OWN_ROW_OF(job)));
        if (r >= 0 && job->sandbox.state == STATE_DELETED)
                r = db_exec(job->worker->db, SQL("UPDATE sessions SET request = NULL WHERE sandbox_id = $1",
                                                 job->sandbox.id.text));
        return r < 0 ? r : job_close_sessions(job);
}

static usec_t next_idle_check(const Job *job) {
        usec_t time = wall_clock(), next = idle_next_event(&job->sandbox, false, time).at;

        if (has_failed(job) && job->operation.reason == REASON_IDLE)
                next = MAX(next, time + IDLE_RETRY_DELAY);
        if (job->operation.verb == VERB_UPDATE)
                next = MAX(next, time + IDLE_DELAY_AFTER_UPDATE);
        return MIN(next, checkpoint_due_at(&job->sandbox));
}

static int give_to_other_node(Job *job) {
        Consumer consumer = sandbox_as_consumer(&job->sandbox);
        const Move *move = &job->move;

        consumer.node = move->node.text;
        int r = admit_to_node(job->worker->db, consumer, move->shape, &(Fault) {});
        if (r < 0)
                return r;

        return db_queue(job->worker->db, SQL("SELECT move_sandbox($1, $2, $3)", consumer.id, move->node.text,
                                             uuid_or_null(&move->snapshot)));
}

static int end_operation(Job *job) {
        auto_json json_t *stages = stopwatch_to_json();
        bool failed = has_failed(job);

        return db_queue(job->worker->db,
                        SQL("UPDATE operations SET state = $2, result_state = $3, error_code = $4, "
                            " error_message = $5, stages = $6, input = NULL, completed_at = now(), "
                            " updated_at = now() "
                            "WHERE id = $1 AND completed_at IS NULL",
                            job->operation.id.text,
                            operation_state_name(failed ? OPERATION_FAILED : OPERATION_SUCCEEDED),
                            state_name(job->sandbox.state), failed ? fault_code(&job->fault) : NULL,
                            failed ? job->fault.message : NULL, stages));
}

static int finish(void *userdata) {
        Change *change = userdata;
        Job *job = change->job;
        bool woke = !has_failed(job) && change->state == STATE_RUNNING &&
                    verb_has(job->operation.verb, VERB_WAKES);

        int r = write_state(job, change->state, woke);
        if (r >= 0 && IS_ONE_OF(change->state, STATE_STOPPED, STATE_FAILED, STATE_DELETED))
                r = forget_memory(job);
        if (r >= 0 && job->sandbox.checkpoint_policy && (woke || job->operation.reason == REASON_PERIODIC))
                r = job_record_checkpoint_policy(job, job->sandbox.checkpoint_policy);
        if (r >= 0 && job->changes_state)
                r = restart_lifetime(job, woke);
        if (r < 0)
                return r;

        change->idle_check_at = next_idle_check(job);
        r = idle_record_check(job->worker, &job->sandbox.id, change->idle_check_at);
        if (r >= 0 && job->move.node.text[0])
                r = give_to_other_node(job);
        return r >= 0 && has_operation(job) ? end_operation(job) : r;
}

static void count_in_metrics(const Job *job) {
        if (!has_operation(job)) {
                metric_count("space_vm_exits_total", "", 1);
                return;
        }

        const char *labels = FORMAT("action=\"%s\"", job->operation.verb_name);
        if (has_failed(job))
                metric_count("space_operation_failures_total", labels, 1);
        else
                metric_observe("space_operation_duration_seconds", labels,
                               wall_clock() - job->operation.created_at);
}

static void write_to_journal(const Job *job) {
        const Sandbox *sandbox = &job->sandbox;
        const char *verb = job->operation.verb_name ?: "exit";
        const char *code = has_failed(job) ? fault_code(&job->fault) : "";

        journal_write(
                FORMAT("MESSAGE=sbx_%s %s: %s %s", sandbox->id.text, verb, state_name(sandbox->state), code),
                FORMAT("PRIORITY=%d", LOG_INFO), FORMAT("ACTION=%s", verb), FORMAT("ERROR_CODE=%s", code),
                FORMAT("ORGANIZATION_ID=org_%s", sandbox->organization.text),
                FORMAT("SANDBOX_ID=sbx_%s", sandbox->id.text),
                has_operation(job) ? FORMAT("OPERATION_ID=op_%s", job->operation.id.text) : NULL);
}

int job_finish(Job *job, SandboxState state) {
        Change change = { .job = job, .state = state };

        int r = db_transact(job->worker->db, finish, &change);
        if (r >= 0) {
                idle_check_by(job->worker, change.idle_check_at);
                if (verb_has(job->operation.verb, VERB_SAVES))
                        recurring_task_trigger(&job->worker->uploader);
                count_in_metrics(job);
                write_to_journal(job);
        }
        if (job->changes_state)
                refill_soon(job->worker);
        return MIN(r, 0);
}
