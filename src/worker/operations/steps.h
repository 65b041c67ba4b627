/* steps.h: the work behind each transition of lifecycle.c. A step may find its own earlier try half done. */
#pragma once

#include "worker/operations/job.h"

int step_create(Job *job);
int step_start(Job *job);
int step_pause(Job *job);
int step_resume(Job *job);
int step_suspend(Job *job);
int step_restore(Job *job);
int step_stop(Job *job);
int step_kill(Job *job);
int step_delete(Job *job);
int step_update(Job *job);
int step_grow(Job *job);
int step_capture(Job *job);
int step_rollback(Job *job);
int step_rollback_and_wake(Job *job);
int step_set_checkpoint_policy(Job *job);
int step_move(Job *job);
int step_arrive(Job *job);

/* Before any step: gets what the operation needs, and is not on this node yet. */
int gather_files(Job *job);

/* Gets the guest's writes onto its disk. A paused guest runs for this, but its users' processes stay frozen.
 */
int sync_guest(Job *job);
int thaw_guest(Job *job, Fault *fault);

/* After a failed step, each of these brings the VM to rest and returns the state that it is really in. */
const char *undo_to_failed(Job *job);
const char *undo_to_stopped(Job *job);
const char *undo_to_suspended(Job *job);
const char *undo_to_resident(Job *job);
const char *undo_rollback(Job *job);
