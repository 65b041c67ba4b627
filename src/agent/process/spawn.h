/* spawn.h: starts a user's command, and looks up the guest's accounts. */
#pragma once

#include <grp.h>
#include <pwd.h>
#include <sys/ioctl.h>

#include "lib/base/json.h"

#define GIVEN_PATH "SPACE_PATH" /* A copy of the PATH, for login shells. */

/* What the child writes to its report pipe if it cannot reach exec(). On success the pipe just closes. */
typedef struct SpawnFailure {
        char reason[32];
        char message[480];
} SpawnFailure;

typedef struct Spawned {
        pid_t pid;
        int report, input, output[2]; /* Non-blocking. Negative for those that it does not have. */
} Spawned;

/* start has command, and may have cwd, env, user, stdin and pty; the activation gives the defaults. */
int spawn_command(const json_t *start, const json_t *activation, uint64_t group, Spawned *ret);

/* These look a name or an ID up in /etc. Only a child may call them, since users control those files. */
const struct passwd *find_account(const char *name);
const struct group *find_group(const char *name);

/* Looks up a user as a Dockerfile names one: an account or any UID, and perhaps ":" and a group or any
 * GID. */
const struct passwd *find_user(const char *name);
int join_groups_of(const struct passwd *user);

/* Closes all descriptors but these two and the standard streams. */
void close_all_but(int fd, int other);

static inline struct winsize terminal_size(const json_t *size) {
        return (struct winsize) { .ws_row = (unsigned short) field_int(size, "rows"),
                                  .ws_col = (unsigned short) field_int(size, "cols") };
}
