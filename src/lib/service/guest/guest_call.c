/* guest_call.c: see guest_call.h. */
#include "lib/service/guest/guest_call.h"

#include "lib/base/text.h"
#include "lib/host/jail.h"
#include "lib/model/idle_policy.h"

#define WAKE_TIMEOUT (3 * MINUTE)
#define WAKES_MAX 3
#define LATEST_TIME (INT64_C(253402300799) * SEC) /* The last second with a four-digit year. */
#define GUEST_CALLS_MAX 64
#define LAST_REPLY_TIMEOUT (10 * MSEC) /* It is in the socket already, or will never come. */

const char *sandbox_destination(const json_t *sandbox) {
        const char *state = field_text(sandbox, "state");
        const json_t *entry;
        size_t i;

        json_array_foreach(field(sandbox, "pending"), i, entry) {
                const char *verb = json_string_value(entry);
                bool stopped = STR_IN_SET(state, "stopped", "stopping");

                if (streq(verb, "delete"))
                        return "deleting";
                if (streq(state, "failed"))
                        continue;

                if (streq(verb, "rollback"))
                        state = "suspending";
                else if (STR_IN_SET(verb, "stop", "kill"))
                        state = stopped ? state : "stopping";
                else if (STR_IN_SET(verb, "create", "wake", "start", "rollback_and_wake") ||
                         (!stopped && STR_IN_SET(verb, "resume", "restore")))
                        state = "running";
                else if (!stopped && STR_IN_SET(verb, "pause", "suspend") && !streq(state, "suspended"))
                        state = streq(verb, "pause") ? "pausing" : "suspending";
        }
        return state;
}

int refuse_not_running(Caller *caller, const Uuid *sandbox, const char *state) {
        const char *action = STR_IN_SET(state, "stopped", "stopping")             ? "start"
                             : STR_IN_SET(state, "deleting", "deleted", "failed") ? NULL
                                                                                  : "wake";
        const char *remedy = FORMAT("POST /v1/sandboxes/sbx_%s:%s", sandbox->text, action ? action : "");

        fault_set(&caller->fault, FAULT_CONFLICT, "the sandbox is %s%s%s", state, action ? "; first " : "",
                  action ? remedy : "");
        fault_add_detail(&caller->fault, "reason", "sandbox_not_running");
        fault_add_detail(&caller->fault, "state", state);
        if (action)
                fault_add_detail(&caller->fault, "wake", remedy);
        return FAULTED;
}

int refuse_restless(Caller *caller) {
        return fail(&caller->fault, FAULT_NOT_READY, "the sandbox keeps changing its state; try again");
}

static int refuse_held(Caller *caller) {
        fault_set(&caller->fault, FAULT_FULL, HELD_MESSAGE);
        fault_add_detail(&caller->fault, "reason", HELD_REASON);
        return FAULTED;
}

int sandbox_check_hold(Caller *caller, const json_t *sandbox) {
        return field(sandbox, "held_since") && !STR_IN_SET(field_text(sandbox, "api"), "build", "import")
                       ? refuse_held(caller)
                       : 0;
}

typedef struct Admission {
        Caller *caller;
        const Uuid *sandbox;
        Use use;
        json_t **row;
} Admission;

/* Returns 1 if it queued a wake. */
static int admit_use(void *userdata) {
        const Admission *admission = userdata;
        Caller *caller = admission->caller;
        Db *db = caller->service->db;

        /* Takes the row's lock. A refusal rolls it back. */
        int r = db_queue(db, SQL("UPDATE sandboxes SET accessed_at = now(), "
                                 " commanded_at = CASE WHEN $3 THEN now() ELSE commanded_at END "
                                 "WHERE id = $1 AND organization_id = $2",
                                 admission->sandbox->text, organization_of(caller),
                                 admission->use == USE_COMMAND));
        if (r >= 0)
                r = sandbox_load(caller, admission->sandbox, admission->row);
        if (r < 0)
                return r;

        const json_t *row = *admission->row;

        const char *state = sandbox_destination(row);
        if (field(row, "held_since"))
                return refuse_held(caller);
        if (streq(state, "running"))
                return 0;
        if (!STR_IN_SET(state, "pausing", "paused", "suspending", "suspended") ||
            !idle_policy_wakes(field(row, "auto_lifecycle"), admission->use == USE_COMMAND))
                return refuse_not_running(caller, admission->sandbox, state);

        Uuid operation = uuid_new();
        r = admit_to_memory(db, row, &caller->fault);
        if (r >= 0)
                r = operation_enqueue(db, &operation, row, "wake", "access", NULL);
        return r < 0 ? r : 1;
}

int sandbox_admit_use(Caller *caller, const Uuid *sandbox, Use use, json_t **row) {
        return db_transact(caller->service->db, admit_use, &(Admission) { caller, sandbox, use, row });
}

bool sandbox_takes_calls(const json_t *sandbox) {
        const json_t *pending = field(sandbox, "pending");

        for (size_t i = 0; i < json_array_size(pending); i++)
                if (!STR_IN_SET(json_string_value(json_array_get(pending, i)), "update", "grow",
                                "enable_snapshots", "disable_snapshots"))
                        return false;
        return field_is(sandbox, "state", "running") && !field(sandbox, "held_since");
}

static int look(Caller *caller, const Uuid *sandbox, json_t **row) {
        int r = sandbox_load(caller, sandbox, row);
        if (r >= 0 && field(*row, "held_since"))
                return refuse_held(caller);
        if (r < 0 || field_is(*row, "state", "running"))
                return r;
        return refuse_not_running(caller, sandbox, field_text(*row, "state"));
}

/* From the operation, since one that cannot get the sandbox's files leaves its row as it was. One that a
 * fence has ended has no result, and is worth another try. */
static int report_failed_wake(Caller *caller, const Uuid *sandbox) {
        auto_json json_t *row = NULL;

        int r = db_row(
                caller->service->db, &row,
                SQL("SELECT error_message FROM (SELECT * FROM operations WHERE sandbox_id = $1 "
                    " AND verb IN ('wake', 'resume', 'restore', 'start', 'rollback_and_wake') ORDER BY position DESC LIMIT 1"
                    ") AS last WHERE error_code <> 'conflict' AND result_state IS NOT NULL",
                    sandbox->text));
        return r <= 0 ? r
                      : fail(&caller->fault, FAULT_UNAVAILABLE, "the sandbox could not be woken: %s",
                             field_text(row, "error_message"));
}

int sandbox_await_running(Caller *caller, const Uuid *sandbox, Use use, json_t **row) {
        if (use == USE_LOOK)
                return look(caller, sandbox, row);

        usec_t deadline = after(WAKE_TIMEOUT);
        auto_waiter Waiter watcher;
        waiter_join(&watcher, &caller->service->watchers, sandbox->text);

        /* The usual case takes no flush to disk: losing this touch in a crash costs nothing. */
        int r = db_exec(caller->service->db,
                        SQL("UPDATE sandboxes SET accessed_at = now(), "
                            " commanded_at = CASE WHEN $3 THEN now() ELSE commanded_at END "
                            "WHERE id = $1 AND organization_id = $2 AND state = 'running' "
                            "RETURNING set_config('synchronous_commit', 'off', true)",
                            sandbox->text, organization_of(caller), use == USE_COMMAND));

        for (int wakes = 0; r >= 0;) {
                r = sandbox_load(caller, sandbox, row);
                if (r < 0 || sandbox_takes_calls(*row))
                        return r;

                r = sandbox_check_hold(caller, *row);
                if (r >= 0 && !streq(sandbox_destination(*row), "running")) {
                        r = wakes > 0 ? report_failed_wake(caller, sandbox) : 0;
                        if (r < 0 || wakes++ == WAKES_MAX)
                                break;
                        r = sandbox_admit_use(caller, sandbox, use, row);
                }
                if (r >= 0 && await_worker(&watcher, deadline) < 0)
                        break;
        }
        if (r >= 0 && field(*row, "held_since"))
                return refuse_held(caller);
        return r < 0 ? r : fail(&caller->fault, FAULT_NOT_READY, "the sandbox is not running yet; try again");
}

int guest_explain(Caller *caller, int error, const json_t *reply) {
        static const struct {
                const char *reason;
                FaultKind kind;
        } refusals[] = {
                { "no_such_path", FAULT_NOT_FOUND },  { "no_such_watcher", FAULT_NOT_FOUND },
                { "exists", FAULT_CONFLICT },         { "not_empty", FAULT_CONFLICT },
                { "not_directory", FAULT_INVALID },   { "is_directory", FAULT_INVALID },
                { "invalid", FAULT_INVALID },         { "unknown_user", FAULT_INVALID },
                { "denied", FAULT_FORBIDDEN },        { "no_space", FAULT_PRECONDITION },
                { "no_input", FAULT_PRECONDITION },   { "no_terminal", FAULT_PRECONDITION },
                { "port_closed", FAULT_UPSTREAM },    { "too_many", FAULT_RATE_LIMITED },
                { "input_full", FAULT_RATE_LIMITED },
        };

        for (size_t i = 0; i < ELEMENTSOF(refusals); i++)
                if (field_is(reply, "error", refusals[i].reason)) {
                        fault_set(&caller->fault, refusals[i].kind, "%s",
                                  field_text_or(reply, "message", refusals[i].reason));
                        fault_add_detail(&caller->fault, "reason", refusals[i].reason);
                        if (field_is(reply, "error", "no_such_path"))
                                fault_add_detail(&caller->fault, "resource", "path");
                        return FAULTED;
                }
        if (field_is(reply, "error", "unknown_call"))
                return fail(
                        &caller->fault, FAULT_PRECONDITION,
                        "the sandbox was started by an older release, whose agent cannot do that; stop it and start it again, which keeps its files");
        if (field_is(reply, "error", "not_found")) {
                fault_set(&caller->fault, FAULT_NOT_FOUND,
                          "there is no such process: it was never started, ended over 15 minutes ago, "
                          "or was lost when the sandbox stopped");
                fault_add_detail(&caller->fault, "resource", "process");
                return FAULTED;
        }

        return fail(&caller->fault, FAULT_UNAVAILABLE, "the guest's agent %s%s%.200s", agent_strerror(error),
                    field(reply, "error") ? ": " : "",
                    field(reply, "error") ? field_text_or(reply, "message", "") : "");
}

void guest_call_done(GuestCall *call) {
        agent_link_done(&call->link);
        json_decref(call->reply);
}

/* Sends the request again only if its VM is gone and left no reply, so that a signal is not repeated. */
static int advance_call(GuestCall *call, const json_t *sandbox, usec_t guest_timeout) {
        if (call->link.fd >= 0 && call->generation != field_int(sandbox, "generation")) {
                const bool *interrupt = TAKE_PTR(call->link.interrupt);
                int r = agent_receive(&call->link, after(LAST_REPLY_TIMEOUT), &call->reply);

                call->link.interrupt = interrupt;
                if (call->reply)
                        return r;
                agent_link_done(&call->link);
        }

        if (call->link.fd < 0) {
                call->generation = field_int(sandbox, "generation");

                int r = agent_begin_in(&call->link, sandbox, call->name, call->arguments,
                                       after(guest_timeout));
                if (r < 0)
                        return r;
        }
        return agent_receive(&call->link, after(MAX(call->timeout, guest_timeout)), &call->reply);
}

static int enter_and_call(Caller *caller, const Uuid *sandbox, Use use, GuestCall *call, json_t **row,
                          Waiter *turn) {
        auto_waiter Waiter watcher;
        int r = -EINTR;

        waiter_join(&watcher, &caller->service->watchers, sandbox->text);
        for (int entries = 0; r == -EINTR; entries++) {
                watcher.signalled = false;
                r = entries < GUEST_CALL_TRIES_MAX ? sandbox_await_running(caller, sandbox, use, row)
                                                   : refuse_restless(caller);
                if (r < 0)
                        return r;

                /* Only now, or another organization could use up the sandbox's turns. */
                if (turn && !turn->list) {
                        if (wait_list_count(&caller->service->guest_calls, sandbox->text) >= GUEST_CALLS_MAX)
                                return fail(&caller->fault, FAULT_RATE_LIMITED,
                                            "the sandbox is serving %d calls already", GUEST_CALLS_MAX);
                        waiter_join(turn, &caller->service->guest_calls, sandbox->text);
                }

                call->link.interrupt = &watcher.signalled;
                r = advance_call(call, *row, caller->service->guest_timeout);
                call->link.interrupt = NULL;
        }
        return r < 0 ? guest_explain(caller, r, call->reply) : 0;
}

int guest_call_begin(Caller *caller, const Uuid *sandbox, Use use, GuestCall *call, json_t **row) {
        return enter_and_call(caller, sandbox, use, call, row, NULL);
}

int guest_call(Caller *caller, const Uuid *sandbox, Use use, const char *name, const json_t *arguments,
               json_t **row, json_t **ret) {
        auto_cleanup(guest_call_done) GuestCall call = { name, arguments, .link = AGENT_LINK_INIT };
        auto_waiter Waiter turn = {};

        int r = enter_and_call(caller, sandbox, use, &call, row, &turn);
        if (r >= 0)
                *ret = TAKE_PTR(call.reply);
        return r;
}

int guest_ask(Caller *caller, const Uuid *sandbox, const char *name, json_t *arguments, json_t **ret) {
        auto_json json_t *owned = arguments, *row = NULL, *reply = NULL;

        return owned ? guest_call(caller, sandbox, USE_ACCESS, name, owned, &row, ret ? ret : &reply)
                     : -ENOMEM;
}

json_t *guest_time(const json_t *reply, const char *key) {
        Timestamp time = timestamp_format(CLAMP(field_int(reply, key), 0, LATEST_TIME));

        return json_string(time.text);
}
