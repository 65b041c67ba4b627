/* agent.h: the state of space-agent, PID 1 of every guest.
 *
 * The agent boots the guest, and then serves the host's calls, which docs/agent-protocol.md lists. It is
 * linked statically and needs nothing from the root disk, so any image can be a template.
 *
 *   boot/          from the initramfs to a system with a root disk and a network
 *   server.c       the host's connections, whose requests calls.c dispatches
 *   activation.c   freezing the guest before a snapshot, and giving it its identity after a restore
 *   identity.c     that identity, in files for the programs that are not commands
 *   clock.c        keeping the clock right between activations
 *   process/       users' commands, with their input, output and cgroups
 *   files/         the calls on files, which run in helpers (helper.h)
 *
 * It trusts the host. It must never exit, and never wait for anything that a user's process controls, so
 * whatever touches the guest's files runs in a child. An agent lives on inside every snapshot that was taken
 * with it, and may be woken by an older or a newer host. */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "agent/drives.h"
#include "agent/identity.h"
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
        IdentityFiles identity;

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
