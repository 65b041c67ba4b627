/* spawn.h: starting a user's command. */
#pragma once

#include <pwd.h>

#include "lib/base/json.h"

/* What the child writes to its report pipe if it cannot reach exec(). On success the pipe just closes. */
typedef struct SpawnFailure {
        char reason[32];
        char message[480];
} SpawnFailure;

typedef struct Spawned {
        pid_t pid;
        int report, output[2]; /* Non-blocking pipes. */
} Spawned;

/* start has command, and may have cwd, env and user; the activation gives their defaults. */
int spawn_command(const json_t *start, const json_t *activation, uint64_t group, Spawned *ret);

/* By name or UID, from /etc/passwd. Only a child may call it, since users control that file. */
const struct passwd *find_user(const char *name);
