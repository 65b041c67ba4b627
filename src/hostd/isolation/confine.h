/* confine.h: the steps that a VMM's jail and a gateway's share. They run in the child. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* An empty directory, on which each child mounts its root. */
#define JAIL_SCRATCH POOL "/jail"

/* Sheds the signal mask, the session, the groups and the rest that the daemon had. */
int confine_shed_daemon(void);

/* Mounts a file or a directory under the working directory, at a name that starts with a slash. */
int confine_expose(const char *source, const char *name, mode_t type, uint64_t attributes);

/* Makes the working directory the root, with a read-only /usr for a program that is linked dynamically. */
int confine_enter_root(void);

int confine_drop_privileges(uid_t uid, rlim_t open_files);
