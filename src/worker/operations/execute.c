/* execute.c: see execute.h. */
#include "worker/operations/execute.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/operations/steps.h"

typedef struct WorkerTransition {
        const char *verbs[4];
        const char *from[7];
        const char *passing; /* While the step runs. An interrupted operation is found in it. */
        const char *to;      /* NULL: it stays as it is. */
        int (*step)(Job *job);
        const char *(*undo)(Job *job);
        RoomUse room; /* For a step that needs the sandbox's guest to run, which a hold would prevent. */
} WorkerTransition;

#define AT_REST "running", "paused", "suspended", "stopped"

/* clang-format off */
static const WorkerTransition transitions[] = {
        { { "create" },          { "creating" },                       "creating",   "running",   step_create,  undo_to_failed, ROOM_NONE },
        { { "pause" },           { "running" },                        "pausing",    "paused",    step_pause,   undo_to_resident, ROOM_IN_RESERVE },
        { { "resume", "wake" },  { "paused" },                         "resuming",   "running",   step_resume,  undo_to_resident, ROOM_IN_RESERVE },
        { { "suspend" },         { "running", "paused" },              "suspending", "suspended", step_suspend, undo_to_resident, ROOM_IN_RESERVE },
        { { "restore", "wake" }, { "suspended" },                      "restoring",  "running",   step_restore, undo_to_suspended, ROOM_NONE },
        { { "stop" },            { "running", "paused", "suspended" }, "stopping",   "stopped",   step_stop,    undo_to_stopped, ROOM_IN_RESERVE },
        { { "kill" },            { "running", "paused", "suspended" }, "stopping",   "stopped",   step_kill,    undo_to_stopped, ROOM_NONE },
        { { "start", "wake" },   { "stopped" },                        "starting",   "running",   step_start,   undo_to_stopped, ROOM_NONE },
        { { "update" },          { AT_REST },                          NULL,         NULL,        step_update,  NULL, ROOM_NONE },
        { { "grow" },            { AT_REST },                          NULL,         NULL,        step_grow,    NULL, ROOM_IN_RESERVE },
        { { "capture", "fork", "checkpoint" }, { "running" },          NULL,         NULL,        step_capture, undo_to_resident, ROOM_ABOVE_RESERVE },
        { { "rollback" },          { AT_REST },                        "restoring",  "suspended", step_rollback, undo_rollback, ROOM_NONE },
        { { "rollback_and_wake" }, { AT_REST },                        "restoring",  "running",   step_rollback_and_wake, undo_rollback, ROOM_NONE },
        { { "enable_snapshots", "disable_snapshots" }, { AT_REST },    NULL,         NULL,        step_set_checkpoint_policy, NULL, ROOM_NONE },
        { { "move" },            { "suspended", "stopped", "failed" }, NULL,         NULL,        step_move,    NULL, ROOM_NONE },
        { { "arrive" },          { AT_REST },                          NULL,         NULL,        step_arrive,  NULL, ROOM_NONE },
        { { "delete" },          { "creating", "running", "paused", "suspended", "stopped", "failed" },
                                                                       "deleting",   "deleted",   step_delete,  undo_to_failed, ROOM_NONE },
};
/* clang-format on */

/* The transition to run, or NULL. *ret_arrived says whether the sandbox is where the verb would take it. */
static const WorkerTransition *find_transition(const char *verb, const char *state, bool *ret_arrived) {
        *ret_arrived = false;

        for (size_t i = 0; i < ELEMENTSOF(transitions); i++) {
                const WorkerTransition *transition = &transitions[i];
                if (!str_in_list(verb, transition->verbs))
                        continue;
                if (str_in_list(state, transition->from) || streq(state, transition->passing))
                        return transition;
                *ret_arrived |= streq(state, transition->to);
        }
        return NULL;
}

/* A step that lacked room has not ended the VM, and must not: its guest may hold data that is not on disk
 * yet. */
static const char *undo(Job *job, const WorkerTransition *transition, int error) {
        bool needed_guest = transition->room != ROOM_NONE || transition->step == step_delete;

        if (error == -ENOSPC && needed_guest && vm_is_alive(job->vm, &(Fault) {}) > 0)
                return undo_to_resident(job);
        return transition->undo ? transition->undo(job) : job_text(job, "state");
}

static const char *run_step(Job *job, const WorkerTransition *transition) {
        bool needs_room = transition->room != ROOM_NONE;
        auto_fd int exemption = needs_room
                                        ? vm_exempt_from_hold(job->vm, field_int(job->sandbox, "memory_mib"),
                                                              transition->room, &job->fault)
                                        : -EBADF;

        int r = needs_room && exemption < 0 ? exemption : transition->step(job);
        if (r >= 0) {
                job->fault = (Fault) {};
                return job->falls_short_in ? job->falls_short_in
                       : transition->to    ? transition->to
                                           : job_text(job, "state");
        }
        if (r == -ESTALE)
                return NULL;

        if (job->fault.kind == FAULT_RUNTIME && vm_blame_hold(job->vm, &job->fault))
                r = -ENOSPC;
        fault_ensure(&job->fault, r);
        log_warning("Cannot %s the sandbox %s: %s", field_text(job->operation, "verb"), job_text(job, "id"),
                    job->fault.message);
        vm_log_console(job->vm);
        job->reason = "operation_failed";
        text_set(job->message, "%s", job->fault.message);
        return undo(job, transition, r);
}

int lifecycle_run(Job *job) {
        const char *verb = field_text(job->operation, "verb"), *state = job_text(job, "state");
        bool arrived;
        const WorkerTransition *transition = find_transition(verb, state, &arrived);

        job->reason = field_text(job->operation, "reason");
        job->was_paused = streq(state, "paused");
        job->interrupted = field(job->operation, "started_at") != NULL;

        /* A sandbox may have stopped since a call asked to wake it, and nothing but a request starts one. */
        if (transition && transition->step == step_start && streq(job->reason, "access"))
                transition = NULL;
        if (!transition && !arrived)
                fault_set(&job->fault, FAULT_CONFLICT, "cannot %s a sandbox that is %s", verb, state);

        /* Before its state changes, so that a store which is away leaves the sandbox as it is. */
        int r = transition ? gather_files(job) : 0;
        state = job_text(job, "state");
        if (r == -ESTALE || (r < 0 && streq(state, transition->passing)))
                return r;
        if (r < 0) {
                fault_ensure(&job->fault, r);
                transition = NULL;
        }

        job->changes_state = transition && transition->to;
        r = job_begin(job, transition ? transition->passing : NULL);
        if (r < 0)
                return r == -ECANCELED ? 0 : r;

        state = transition ? run_step(job, transition) : job_text(job, "state");
        return state ? job_finish(job, state) : -ESTALE;
}

int lifecycle_record_exit(Job *job) {
        log_warning("The VM of the sandbox %s is gone", job_text(job, "id"));
        vm_log_console(job->vm);

        job->changes_state = true;
        job->reason = "vm_exited";
        text_set(job->message, "the guest shut down or crashed, or the node lost its VM; its disk is kept");
        return job_finish(job, undo_to_stopped(job));
}
