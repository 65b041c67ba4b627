/* steps.h: the work behind each transition. execute.c has the table of these functions.
 *
 * A step returns zero or more for success. It may find an earlier worker's try half done (job->is_retry), and
 * must then do the rest or start over. */
#pragma once

#include "worker/operations/job.h"

/* create.c */
int step_create(Job *job);

/* power.c */
int step_start(Job *job);
int step_pause(Job *job);
int step_resume(Job *job);
int step_suspend(Job *job);
int step_restore(Job *job);
int step_stop(Job *job);
int step_kill(Job *job);
int step_delete(Job *job);

/* update.c */
int step_update(Job *job);
int step_grow(Job *job);
int step_set_checkpoint_policy(Job *job);

/* capture.c */
int step_capture(Job *job);
int step_rollback(Job *job);
int step_rollback_and_wake(Job *job);

/* move.c */
int step_move(Job *job);
int step_arrive(Job *job);

/* Runs before any step. In a rack, it downloads the files that the operation needs and this node lacks. */
int fetch_remote_files(Job *job);

/* undo.c. After a failed step, each brings the VM to rest and returns the state that it is really in. */
SandboxState undo_to_failed(Job *job);
SandboxState undo_to_stopped(Job *job);
SandboxState undo_to_suspended(Job *job);
SandboxState undo_to_resident(Job *job);
SandboxState undo_rollback(Job *job);
