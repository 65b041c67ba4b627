/* agent.h: the state of space-agent, PID 1 of every guest.
 * Trusts: the host. Invariant: it never exits, and never waits on anything that a user's process controls. */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "agent/drives.h"
#include "lib/base/clock.h"
#include "lib/base/json.h"

typedef struct Connection Connection;
typedef struct Process Process;

typedef struct Metrics {
        json_t *samples;
        sd_event_source *timer;
        usec_t sampled_at;
        int64_t cpu_usec;
} Metrics;

typedef struct Agent {
        sd_event *event;
        Drives drives;
        int identity_file;

        /* The last activation: token, host name, environment, default user, limits. NULL before the first. */
        json_t *activation;

        char installed[65]; /* The ID of the files that the host last installed. */

        LIST_HEAD(, Connection) connections;
        TAILQ_HEAD(, Process) processes; /* Oldest first. */
        size_t n_processes;
        uint64_t last_group;

        json_t *recorders; /* By ID, the descriptor that leads to each. */
        Metrics metrics;
} Agent;
