/* agent.h: the state of space-agent, PID 1 of every guest.
 * Trusts: the host. Invariant: it never exits, and never waits on anything that a user's process controls. */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "lib/base/json.h"

typedef struct Connection Connection;
typedef struct Process Process;

typedef struct Agent {
        sd_event *event;
        int root_device;

        /* The last activation: token, host name, environment, default user, limits. NULL before the first. */
        json_t *activation;

        char installed[65]; /* The ID of the files that the host last installed. */

        LIST_HEAD(, Connection) connections;
        TAILQ_HEAD(, Process) processes; /* Oldest first. */
        size_t n_processes;
        uint64_t last_group;
} Agent;
