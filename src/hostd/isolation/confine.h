/* confine.h: the steps of jailing that a VMM and a gateway have in common. All of them run in the child,
 * before its exec(). */
#pragma once

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* An empty directory on which each child mounts its root, in its own mount namespace. */
#define JAIL_SCRATCH POOL "/jail"

/* Drops what the child inherited from the daemon: its signal mask, session, groups and inheritable
 * capabilities. It also forbids new privileges and core files. */
int confine_shed_daemon(void);

/* Bind-mounts a file or a directory into the new root, which is the working directory. The name is its path
 * in the jail, and starts with a slash. */
int confine_expose(const char *source, const char *name, mode_t type, uint64_t attributes);

/* Makes the working directory the root, with a read-only /usr for a program that is linked dynamically. */
int confine_enter_root(void);

/* Empties the capability bounding set, and switches to the UID and the GID of the same number. */
int confine_drop_privileges(uid_t uid, rlim_t open_files);
