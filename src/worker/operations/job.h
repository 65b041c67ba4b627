/* job.h: one operation on one sandbox, and the writes that record its progress.
 *
 * Each write names the node and the generation that the job knows, and fails with -ESTALE if the row has
 * moved on, as it has when the sandbox was given to another node. Each write also replaces job->sandbox, so a
 * text or a document that was borrowed from it must not be kept across one. */
#pragma once

#include "worker/vmm/vm.h"

/* Where a move takes a sandbox. */
typedef struct Move {
        Uuid node;
        Uuid snapshot; /* The one that carries its files. Empty if it has none. */
        Shape shape;   /* What it needs on that node. */
} Move;

typedef struct Job {
        Worker *worker;
        Vm *vm;
        Sandbox sandbox;     /* As last written. */
        Operation operation; /* All zero for a change that nobody asked for, such as a VM's exit. */
        Operation fork;      /* For the create of a fork's child, the parent's operation. Else all zero. */

        bool was_paused;    /* The vCPUs were paused when the job began. */
        bool is_retry;      /* An earlier worker began the operation, and may have done part of it. */
        bool changes_state; /* Its transition has a state to end in. */

        /* A step may set these, and job_finish() stores them. */
        SandboxState
                end_state; /* Where a step that succeeds leaves the sandbox, if not in the usual state. */
        Reason reason;     /* The state_reason, if the state changes. */
        char message[512]; /* The state_message. */
        Secret new_agent_token; /* Empty unless the job has activated a new VM. */
        Move move;              /* Its node is empty unless the sandbox moves. */
        Fault fault;
} Job;

void job_done(Job *job);

/* The token that the guest's agent knows now. */
static inline const char *job_agent_token(const Job *job) {
        return job->new_agent_token.text[0] ? job->new_agent_token.text : job->sandbox.agent_token;
}

/* Marks the operation as running, and puts the sandbox in the passing state, unless that is STATE_NONE.
 * -ECANCELED if the operation has ended meanwhile. */
int job_begin(Job *job, SandboxState passing);

/* Ends the operation, as failed if the job has a fault, and leaves the sandbox in that state. */
int job_finish(Job *job, SandboxState state);

/* Records that the sandbox gets a new VM: a new generation, with its driver, kit and snapshot (NULL for a
 * boot). The agent's token is stored by job_finish(), since until then a new try starts from the old one. */
int job_record_vm(Job *job, const char *kit, const Uuid *snapshot);

/* The snapshot may be NULL. */
int job_record_snapshot(Job *job, const Uuid *snapshot);

/* Stores an update's metadata, resources and policies. */
int job_record_update(Job *job, const json_t *changes);

int job_record_sizes(Job *job, int64_t disk_mib, const json_t *volumes);

/* With memory, points the sandbox at the capture and gives it the capture's shape; without, at no snapshot.
 * Closes the sessions whose commands the rollback takes away. */
int job_record_rollback(Job *job, const char *capture, bool with_memory);

/* Records that the sandbox's disk and volumes are on this node now. */
int job_record_arrival(Job *job);

/* Records that the sandbox is no longer held. */
int job_record_release(Job *job);

/* Stores the policy, or none for NULL, and counts the interval to the next checkpoint from now. */
int job_record_checkpoint_policy(Job *job, const json_t *policy);

/* Fails unless the sandbox, with the shape that it has now, fits in the node's memory. */
int job_admit(Job *job);

/* For a sandbox that has lost its memory, and with that the commands of its sessions. */
int job_close_sessions(Job *job);
