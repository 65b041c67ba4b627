/* job.h: one operation on one sandbox, and the writes that record it. Each write names the node and the
 * generation that it knows, and fails with -ESTALE if the row has moved on. */
#pragma once

#include "worker/vmm/vm.h"

typedef struct Move {
        Uuid node, origin; /* The origin is the snapshot that has its files, if it has any. */
        Shape shape;       /* What it needs there. */
} Move;

typedef struct Job {
        Worker *worker;
        Vm *vm;
        json_t *sandbox;         /* Its row, as last written. */
        const json_t *operation; /* NULL for a change that nobody asked for. */
        bool was_paused, changes_state;
        bool interrupted; /* An earlier worker began it. */

        const char *falls_short_in; /* Where a step that succeeds leaves the sandbox, if not in the usual
                                       state. */
        const char *reason;         /* For the state changes. */
        Move move;                  /* Where the end of the job takes the sandbox. Empty for nowhere. */
        char message[512];
        Fault fault;
} Job;

void job_done(Job *job);

static inline const char *job_text(const Job *job, const char *column) {
        return field_text(job->sandbox, column);
}

/* Marks the operation as running, and puts the sandbox in a passing state, if one is given. */
int job_begin(Job *job, const char *passing_state);

/* Records that the sandbox gets a new VM: a new generation, with its driver, kit and snapshot (NULL for a
 * boot). The agent's token is stored by job_finish(), since until then a new try starts from the old one. */
int job_record_vm(Job *job, const char *kit, const char *snapshot);

int job_record_snapshot(Job *job, const char *snapshot);

/* Stores an update's metadata, resources and policies. */
int job_record_update(Job *job, const json_t *changes);

int job_record_sizes(Job *job, int64_t disk_mib, const json_t *volumes);

/* Points the sandbox at a capture, and gives it that shape; without memory, at nothing. Closes the sessions
 * that it loses. */
int job_record_rollback(Job *job, const char *capture, bool with_memory);

int job_record_arrival(Job *job);

/* Records that the sandbox is no longer held. */
int job_record_release(Job *job);

/* NULL for none. */
int job_record_checkpoint_policy(Job *job, const json_t *policy);

/* Fails unless the sandbox, with the shape that it has now, fits in the node's memory. */
int job_admit(Job *job);

/* Its commands are gone with the guest's memory. */
int job_close_sessions(Job *job);

/* Ends the operation, as failed if the job has a fault, and leaves the sandbox in that state. */
int job_finish(Job *job, const char *state);
