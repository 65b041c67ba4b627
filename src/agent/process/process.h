/* process.h: the commands that the host started, from their start until their record expires. */
#pragma once

#include "agent/agent.h"
#include "agent/process/input.h"
#include "agent/process/output.h"
#include "agent/process/spawn.h"
#include "lib/base/clock.h"

typedef enum ProcessState {
        PROCESS_STARTING, /* Forked; exec() is still to come. */
        PROCESS_RUNNING,
        PROCESS_DRAINING, /* It has exited, and the last of its output is awaited. */
        PROCESS_EXITED,
        PROCESS_FAILED, /* It never ran. */
} ProcessState;

/* A connection that follows a process's output. changed() may detach its own reader, and no other. */
typedef struct Reader {
        LIST_ENTRY(Reader) link;
        Process *process;
        int64_t seq; /* The last chunk that it has taken. */
        void (*changed)(struct Reader *reader);
} Reader;

struct Process {
        TAILQ_ENTRY(Process) link;
        Agent *agent;
        json_t *description; /* process_id, command, cwd, user, tag, and perhaps env. */
        ProcessState state;
        SpawnFailure failure;
        pid_t pid;
        uint64_t group;
        bool reaped, timed_out;
        int wait_status;
        usec_t killed_at; /* Monotonic; zero if it never was. */
        usec_t ended_at;

        sd_event_source *report, *pipes[2];
        sd_event_source *timer; /* The timeout, the end of the drain or the expiry, by state. */

        int64_t control_seq; /* The last numbered request that was taken, and its digest. */
        char control_digest[65];

        Input input;
        Output output;
        LIST_HEAD(, Reader) readers; /* The newest is first, and sets the pace of the process. */
        int64_t departed_seq;        /* Where the last reader left off. */
        sd_event_source *grace;      /* While this timer runs, output is kept for that reader's return. */
};

Process *process_find(const Agent *agent, const char *id);
/* Returns the process that a request names: by process_id, or by pid or tag while it runs. Returns NULL for
 * one that failed to start. */
Process *process_select(const Agent *agent, const json_t *request);
int process_start(Agent *agent, const char *id, const json_t *start, Process **ret);
void process_reaped(Agent *agent, pid_t pid, int wait_status);

/* SIGKILL reaches every descendant; other signals, the process group. */
int process_signal(Process *process, int signal);

/* Drops the records of the commands that have ended. */
void process_forget_ended(Agent *agent);

json_t *process_to_json(const Process *process);

/* Returns exit_code and status, and the signal if there was one. */
json_t *process_result(const Process *process);

void process_attach(Process *process, Reader *reader);
void process_detach(Reader *reader);

/* Stops or resumes reading the process's output, according to how far its reader lags. Call it after a reader
 * has advanced. */
void process_update_flow(Process *process);
