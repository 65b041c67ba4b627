/* execute.c: finds an operation's transition, and runs that transition's step.
 *
 * The model says which step a verb takes from which state. The table here adds what only the worker knows:
 * the function that does the work, and the one that cleans up if it fails. */
#include "worker/operations/execute.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/operations/steps.h"

typedef struct StepHandler {
        int (*run)(Job *job);
        /* Brings the VM to rest after run() has failed. NULL if a failure leaves the sandbox as it was. */
        SandboxState (*undo)(Job *job);
        /* For a step that needs the guest to run, which a hold would prevent: what it may take of
         * the pool. */
        RoomUse room;
} StepHandler;

/* clang-format off */
static const StepHandler handlers[STEP_COUNT] = {
        [STEP_CREATE]                = { step_create,                undo_to_failed,    ROOM_NONE },
        [STEP_PAUSE]                 = { step_pause,                 undo_to_resident,  ROOM_IN_RESERVE },
        [STEP_RESUME]                = { step_resume,                undo_to_resident,  ROOM_IN_RESERVE },
        [STEP_SUSPEND]               = { step_suspend,               undo_to_resident,  ROOM_IN_RESERVE },
        [STEP_RESTORE]               = { step_restore,               undo_to_suspended, ROOM_NONE },
        [STEP_STOP]                  = { step_stop,                  undo_to_stopped,   ROOM_IN_RESERVE },
        [STEP_KILL]                  = { step_kill,                  undo_to_stopped,   ROOM_NONE },
        [STEP_START]                 = { step_start,                 undo_to_stopped,   ROOM_NONE },
        [STEP_UPDATE]                = { step_update,                NULL,              ROOM_NONE },
        [STEP_GROW]                  = { step_grow,                  NULL,              ROOM_IN_RESERVE },
        [STEP_CAPTURE]               = { step_capture,               undo_to_resident,  ROOM_ABOVE_RESERVE },
        [STEP_ROLLBACK]              = { step_rollback,              undo_rollback,     ROOM_NONE },
        [STEP_ROLLBACK_AND_WAKE]     = { step_rollback_and_wake,     undo_rollback,     ROOM_NONE },
        [STEP_SET_CHECKPOINT_POLICY] = { step_set_checkpoint_policy, NULL,              ROOM_NONE },
        [STEP_MOVE]                  = { step_move,                  NULL,              ROOM_NONE },
        [STEP_ARRIVE]                = { step_arrive,                NULL,              ROOM_NONE },
        [STEP_DELETE]                = { step_delete,                undo_to_failed,    ROOM_NONE },
};
/* clang-format on */

static SandboxState undo(Job *job, Step step, int error) {
        const StepHandler *handler = &handlers[step];
        bool needed_guest = handler->room != ROOM_NONE || step == STEP_DELETE;

        /* A step that lacked room has not ended the VM, and neither may its undo: the guest may hold data
         * that is not on disk yet. */
        if (error == -ENOSPC && needed_guest && vm_is_alive(job->vm, &(Fault) {}) > 0)
                return undo_to_resident(job);
        return handler->undo ? handler->undo(job) : job->sandbox.state;
}

/* Returns the state that the sandbox is in afterwards, or STATE_NONE if it is no longer this job's. */
static SandboxState run_step(Job *job, const Transition *transition) {
        const StepHandler *handler = &handlers[transition->step];
        bool needs_room = handler->room != ROOM_NONE;
        int64_t memory_mib = job->sandbox.shape.memory_mib;
        auto_fd int exemption =
                needs_room ? vm_exempt_from_hold(job->vm, memory_mib, handler->room, &job->fault) : -EBADF;

        int r = needs_room && exemption < 0 ? exemption : handler->run(job);
        if (r >= 0) {
                job->fault = (Fault) {};
                return job->end_state ?: transition->to ?: job->sandbox.state;
        }
        if (r == -ESTALE)
                return STATE_NONE;

        if (job->fault.kind == FAULT_RUNTIME && vm_blame_hold(job->vm, &job->fault))
                r = -ENOSPC;
        fault_ensure(&job->fault, r);
        log_warning("Cannot %s the sandbox %s: %s", job->operation.verb_name, job->sandbox.id.text,
                    job->fault.message);
        vm_log_console(job->vm);
        job->reason = REASON_OPERATION_FAILED;
        text_set(job->message, "%s", job->fault.message);
        return undo(job, transition->step, r);
}

/* NULL if there is no step to run. The job then has a fault, unless the sandbox is where it should be. */
static const Transition *choose_transition(Job *job) {
        const Operation *operation = &job->operation;
        SandboxState state = job->sandbox.state;
        const Transition *transition = transition_find(operation->verb, state);

        /* A sandbox may have stopped since a call asked to wake it, and a mere call never boots one. */
        if (transition && transition->step == STEP_START && operation->reason == REASON_ACCESS)
                transition = NULL;
        if (!transition && !verb_is_done(operation->verb, state))
                fault_set(&job->fault, FAULT_CONFLICT, "cannot %s a sandbox that is %s", operation->verb_name,
                          state_name(state));
        return transition;
}

static int execute(Job *job) {
        const Transition *transition = choose_transition(job);

        job->reason = job->operation.reason;
        job->was_paused = job->sandbox.state == STATE_PAUSED;
        job->is_retry = job->operation.started_at != NEVER;

        /* This comes before the state changes, so that an object store which is down fails the operation and
         * leaves the sandbox as it is. A sandbox that is in the passing state already has no state to stay
         * in, so its operation is tried again. */
        int r = transition ? fetch_remote_files(job) : 0;
        if (r == -ESTALE || (r < 0 && job->sandbox.state == transition->passing))
                return r;
        if (r < 0) {
                fault_ensure(&job->fault, r);
                transition = NULL;
        }

        job->changes_state = transition && transition->to;
        r = job_begin(job, transition ? transition->passing : STATE_NONE);
        if (r < 0)
                return r == -ECANCELED ? 0 : r;

        SandboxState state = transition ? run_step(job, transition) : job->sandbox.state;
        return state == STATE_NONE ? -ESTALE : job_finish(job, state);
}

int execute_operation(Job *job) {
        Shutdown *shutdown = &job->worker->shutdown;
        auto_permit Permit turn = {};

        if (job->operation.reason != REASON_NODE_SHUTDOWN)
                return execute(job);

        /* A shutdown queues a suspend for every sandbox at once. If all guests then synced together, each
         * would get too little of the disks to finish in time. Organizations need not take turns now. */
        task_set_party(task_current(), NULL);
        (void) semaphore_acquire(&shutdown->turns, NEVER, &turn);

        int r = execute(job);
        if (r >= 0)
                shutdown->progressed_at = monotonic();
        return r;
}

int record_vm_exit(Job *job, const char *cause) {
        log_warning("The VM of the sandbox %s is gone", job->sandbox.id.text);
        vm_log_console(job->vm);

        job->changes_state = true;
        job->reason = REASON_VM_EXITED;
        text_set(job->message, "%s; its disk is kept", cause);
        return job_finish(job, undo_to_stopped(job));
}
