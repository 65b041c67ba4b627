/* operations.c: the transactions that submit operations, and the waits for the worker to end them. */
#include "lib/service/sandbox/operations.h"

#include "lib/service/activity/activity.h"
#include "lib/service/idempotency.h"
#include "lib/task/stopwatch.h"

#define OPERATION_TIMEOUT HOUR

#define SELECT_OPERATION                                                                                     \
        "SELECT *, CASE WHEN verb = 'fork' THEN ("                                                           \
        " SELECT jsonb_agg(jsonb_build_object('id', id, 'sandbox_id', sandbox_id) ORDER BY position) "       \
        " FROM operations AS child WHERE group_id = operations.id) END AS children FROM operations "

#define SELECT_EVENTS                                                                                        \
        "SELECT events.*, verb, sandbox_id, volume_id, "                                                     \
        " CASE WHEN events.state = 'failed' THEN error_message END AS message "                              \
        "FROM operation_events AS events JOIN operations ON operations.id = operation_id "

typedef struct Submission {
        Caller *caller;
        QueueOperation queue;
        void *userdata;
        bool is_group;
        Uuid id;
} Submission;

static int claim_and_queue(void *userdata) {
        Submission *submission = userdata;
        Caller *caller = submission->caller;

        /* A transaction is sent again if its commit got no answer. A single operation then meets its own ID,
         * but a group's get new ones at each try, so the group is looked for first. */
        int r = idempotency_claim(caller, &submission->id);
        if (r == 0 && submission->is_group)
                r = db_exec(caller->service->db,
                            SQL("SELECT FROM operations WHERE group_id = $1 LIMIT 1", submission->id.text));
        return r != 0 ? r : submission->queue(caller, &submission->id, submission->userdata);
}

static int submit(Submission submission, Uuid *ret) {
        submission.id = uuid_new();

        int r = db_transact(submission.caller->service->db, claim_and_queue, &submission);
        if (r >= 0)
                activity_record_operation(submission.caller, &submission.id);
        *ret = submission.id;
        return MIN(r, 0);
}

int operation_submit(Caller *caller, QueueOperation queue, void *userdata, Uuid *ret_operation) {
        return submit((Submission) { caller, queue, userdata, .is_group = false }, ret_operation);
}

int group_submit(Caller *caller, QueueOperation queue, void *userdata, Uuid *ret_group) {
        return submit((Submission) { caller, queue, userdata, .is_group = true }, ret_group);
}

int group_load(Caller *caller, const Uuid *group, json_t **rows) {
        return db_rows(caller->service->db, rows,
                       SQL("SELECT id, sandbox_id FROM operations "
                           "WHERE group_id = $1 AND" OF_SANDBOX_IN_SCOPE(2, 3)
                           "ORDER BY position",
                           group->text, CALLER_SCOPE(caller)));
}

int operation_load(Caller *caller, const Uuid *id, Operation *operation) {
        int r = operation_fetch(caller->service->db, operation,
                                SQL(SELECT_OPERATION "WHERE id = $1 AND" OF_SANDBOX_IN_SCOPE(2, 3),
                                    id->text, CALLER_SCOPE(caller)));
        return r == 0 ? fail(&caller->fault, FAULT_NOT_FOUND, "there is no such operation") : MIN(r, 0);
}

int await_worker(Waiter *watcher, usec_t deadline) {
        IN_STAGE(STAGE_WORKER);

        return waiter_wait(watcher, deadline);
}

int operation_await(Caller *caller, const Uuid *id, usec_t deadline, Operation *operation) {
        int r = operation->row && streq(operation->id.text, id->text) ? 0
                                                                      : operation_load(caller, id, operation);
        if (r < 0 || !operation->sandbox.text[0])
                return r;

        /* The operation may have ended before the watcher joined, so the first wait is skipped. */
        Uuid sandbox = operation->sandbox;
        auto_waiter Waiter watcher;
        waiter_join(&watcher, &caller->service->watchers, sandbox.text);
        watcher.signalled = monotonic() < deadline;

        /* The operation is accepted, so a database that has gone since is no reason to fail the request. */
        while (!operation_has_ended(operation) && await_worker(&watcher, deadline) >= 0)
                if (operation_fetch(caller->service->db, operation,
                                    SQL(SELECT_OPERATION "WHERE id = $1", id->text)) < 0)
                        break;
        stopwatch_add_operation(operation->stages);
        return 0;
}

int group_await(Caller *caller, const Uuid *group, usec_t deadline,
                int (*take)(const Operation *operation, void *userdata), void *userdata) {
        auto_operation Operation operation = {};
        auto_json json_t *rows = NULL;
        Uuid id;

        int r = group_load(caller, group, &rows);
        for (size_t i = 0; r >= 0 && i < json_array_size(rows); i++) {
                r = uuid_parse(field_text(json_array_get(rows, i), "id"), &id);
                if (r >= 0)
                        r = operation_await(caller, &id, deadline, &operation);
                if (r >= 0)
                        r = take(&operation, userdata);
        }
        return MIN(r, 0);
}

int operation_await_success(Caller *caller, const Uuid *id, Operation *operation) {
        int r = operation_await(caller, id, after(OPERATION_TIMEOUT), operation);

        if (r < 0 || operation->state == OPERATION_SUCCEEDED)
                return r;
        if (!operation_has_ended(operation))
                return fail(&caller->fault, FAULT_UNAVAILABLE,
                            "the operation is accepted, and has not ended yet");
        return fail(&caller->fault, streq(operation->error_code, "conflict") ? FAULT_CONFLICT : FAULT_RUNTIME,
                    "%s", operation->error_message ?: "the sandbox was deleted meanwhile");
}

int operation_list_events(Caller *caller, const Uuid *id, const PageRequest *request, PageRows *ret) {
        return page_fetch(caller, request,
                          SQL(SELECT_EVENTS "WHERE operation_id = $1 "
                                            "AND" OF_SANDBOX_IN_SCOPE(4, 5) SEQUENCE_ASCENDS,
                              id->text, request->after, request->limit + 1, CALLER_SCOPE(caller)),
                          ret);
}

int operation_events_after(Caller *caller, const Uuid *id, int64_t sequence, json_t **rows) {
        return db_rows(caller->service->db, rows,
                       SQL(SELECT_EVENTS "WHERE operation_id = $1 AND" OF_SANDBOX_IN_SCOPE(2, 3)
                                         "AND sequence > $4 ORDER BY sequence",
                           id->text, CALLER_SCOPE(caller), sequence));
}

int sandbox_last_event(Caller *caller, const Uuid *sandbox, int64_t *ret_position) {
        auto_json json_t *row = NULL;

        int r = db_row(caller->service->db, &row,
                       SQL(SELECT_EVENTS "WHERE sandbox_id = $1 ORDER BY events.position DESC LIMIT 1",
                           sandbox->text));
        *ret_position = field_int(row, "position");
        return MIN(r, 0);
}

/* A sandbox's events are written under its row lock, so they commit in the order of their positions. */
int sandbox_events_after(Caller *caller, const Uuid *sandbox, int64_t position, int limit, json_t **rows) {
        return db_rows(caller->service->db, rows,
                       SQL(SELECT_EVENTS "WHERE sandbox_id = $1 AND events.position > $2 "
                                         "ORDER BY events.position LIMIT $3",
                           sandbox->text, position, limit));
}
