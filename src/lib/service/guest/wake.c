/* wake.c: decides from a sandbox's queue whether a call can go ahead, must wait, or must wake it. */
#include "lib/service/guest/wake.h"

#include "lib/host/jail.h"
#include "lib/model/admission.h"
#include "lib/model/idle_policy.h"
#include "lib/service/guest/idle_clocks.h"

#define WAKE_TIMEOUT (3 * MINUTE)
#define WAKES_MAX 3

#define TOUCH_SANDBOX                                                                                        \
        "UPDATE sandboxes SET accessed_at = now(), "                                                         \
        " commanded_at = CASE WHEN $4 THEN now() ELSE commanded_at END "                                     \
        "WHERE id = $1 AND" SANDBOX_IN_SCOPE(2, 3)

int refuse_not_running(Caller *caller, const Uuid *id, SandboxState state) {
        Verb remedy = IS_ONE_OF(state, STATE_STOPPING, STATE_STOPPED)                 ? VERB_START
                      : IS_ONE_OF(state, STATE_DELETING, STATE_DELETED, STATE_FAILED) ? VERB_NONE
                                                                                      : VERB_WAKE;
        const char *request =
                remedy ? FORMAT("POST /v1/sandboxes/sbx_%s:%s", id->text, verb_name(remedy)) : "";

        fault_set(&caller->fault, FAULT_CONFLICT, "the sandbox is %s%s%s", state_name(state),
                  remedy ? "; first " : "", request);
        fault_add_detail(&caller->fault, "reason", "sandbox_not_running");
        fault_add_detail(&caller->fault, "state", state_name(state));
        if (remedy)
                fault_add_detail(&caller->fault, "wake", request);
        return FAULTED;
}

int refuse_by_destination(Caller *caller, const Sandbox *sandbox) {
        return refuse_not_running(caller, &sandbox->id,
                                  state_heading_for(sandbox->state, sandbox->queue.destination));
}

static int refuse_held(Caller *caller) {
        fault_set(&caller->fault, FAULT_FULL, HELD_MESSAGE);
        fault_add_detail(&caller->fault, "reason", HELD_REASON);
        return FAULTED;
}

int sandbox_check_hold(Caller *caller, const Sandbox *sandbox) {
        bool can_retry = !IS_ONE_OF(sandbox->kind, SANDBOX_BUILD, SANDBOX_IMPORT);

        return sandbox_is_held(sandbox) && can_retry ? refuse_held(caller) : 0;
}

bool sandbox_takes_calls(const Sandbox *sandbox) {
        return sandbox->state == STATE_RUNNING && !sandbox->queue.interrupts_guest &&
               !sandbox_is_held(sandbox);
}

typedef struct SandboxUse {
        Caller *caller;
        const Uuid *id;
        Use use;
        int (*load)(Caller *caller, const Uuid *id, Sandbox *sandbox);
        Sandbox *sandbox;
} SandboxUse;

static int admit_use(void *userdata) {
        const SandboxUse *use = userdata;
        Caller *caller = use->caller;
        Sandbox *sandbox = use->sandbox;
        Db *db = caller->service->db;
        bool is_command = use->use == USE_COMMAND;

        /* The touch takes the row's lock, and a refusal rolls it back. */
        int r = db_queue(db, SQL(TOUCH_SANDBOX, use->id->text, CALLER_SCOPE(caller), is_command));
        if (r >= 0)
                r = use->load(caller, use->id, sandbox);
        if (r < 0)
                return r;
        if (sandbox_is_held(sandbox))
                return refuse_held(caller);
        if (sandbox_will_run(sandbox))
                return 0;
        if (!IS_ONE_OF(sandbox->queue.destination, STATE_PAUSED, STATE_SUSPENDED) ||
            !idle_policy_wakes(sandbox->auto_lifecycle, is_command))
                return refuse_by_destination(caller, sandbox);

        r = admit_wake(db, sandbox, &caller->fault);
        if (r >= 0)
                r = operation_queue(
                        db, &(NewOperation) { uuid_new(), use->id, VERB_WAKE, .reason = REASON_ACCESS });
        return r < 0 ? r : 1;
}

int sandbox_admit_use(Caller *caller, const Uuid *id, Use use, Sandbox *sandbox) {
        return db_transact(caller->service->db, admit_use,
                           &(SandboxUse) { caller, id, use, sandbox_load, sandbox });
}

int sandbox_admit_guest_use(Caller *caller, const Uuid *id, Use use, Sandbox *sandbox) {
        return db_transact(caller->service->db, admit_use,
                           &(SandboxUse) { caller, id, use, sandbox_load_for_guest, sandbox });
}

static int require_running(Caller *caller, const Uuid *id, Sandbox *sandbox) {
        int r = sandbox_load_for_guest(caller, id, sandbox);
        if (r < 0)
                return r;
        if (sandbox_is_held(sandbox))
                return refuse_held(caller);
        return sandbox->state == STATE_RUNNING ? 0 : refuse_not_running(caller, id, sandbox->state);
}

/* The cause is read from the operation, since a wake that cannot get the sandbox's files leaves the sandbox's
 * row as it was. A wake that ended because its node was fenced has no result, and is worth another try. */
static int report_failed_wake(Caller *caller, const Uuid *id) {
        auto_json json_t *row = NULL;

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT error_message FROM (SELECT * FROM operations "
                           " WHERE sandbox_id = $1 AND verb = ANY (waking_verbs()) AND verb <> 'create' "
                           " ORDER BY position DESC LIMIT 1) AS last "
                           "WHERE error_code <> 'conflict' AND result_state IS NOT NULL",
                           id->text));
        return r <= 0 ? r
                      : fail(&caller->fault, FAULT_UNAVAILABLE, "the sandbox could not be woken: %s",
                             field_text(row, "error_message"));
}

int sandbox_use_at_once(Caller *caller, const Uuid *id, Use use, Sandbox *sandbox) {
        int r = sandbox_load_for_guest(caller, id, sandbox);

        return r < 0 ? r
                     : sandbox_takes_calls(sandbox) && idle_clocks_restart_soon(caller->service->idle_clocks,
                                                                                sandbox, use == USE_COMMAND);
}

int sandbox_await_running(Caller *caller, const Uuid *id, Use use, Sandbox *sandbox) {
        if (use == USE_LOOK)
                return require_running(caller, id, sandbox);

        usec_t deadline = after(WAKE_TIMEOUT);
        auto_waiter Waiter watcher;
        waiter_join(&watcher, &caller->service->watchers, id->text);

        int r = sandbox_use_at_once(caller, id, use, sandbox);
        if (r != 0)
                return MIN(r, 0);

        /* This takes no flush to disk: losing the touch in a crash costs nothing. */
        r = db_exec(caller->service->db,
                    SQL(TOUCH_SANDBOX
                        "AND state = 'running' RETURNING set_config('synchronous_commit', 'off', true)",
                        id->text, CALLER_SCOPE(caller), use == USE_COMMAND));

        for (int wakes = 0; r >= 0;) {
                r = sandbox_load_for_guest(caller, id, sandbox);
                if (r < 0 || sandbox_takes_calls(sandbox))
                        return r;

                r = sandbox_check_hold(caller, sandbox);
                if (r >= 0 && !sandbox_will_run(sandbox)) {
                        r = wakes > 0 ? report_failed_wake(caller, id) : 0;
                        if (r < 0 || wakes++ == WAKES_MAX)
                                break;
                        r = sandbox_admit_guest_use(caller, id, use, sandbox);
                }
                if (r >= 0 && await_worker(&watcher, deadline) < 0)
                        break;
        }
        if (r < 0)
                return r;
        return sandbox_is_held(sandbox)
                       ? refuse_held(caller)
                       : fail(&caller->fault, FAULT_NOT_READY, "the sandbox is not running yet; try again");
}
