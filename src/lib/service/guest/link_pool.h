/* link_pool.h: connections into guests that are kept for a moment after a call, so that the next call needs
 * no new socket from space-hostd, no handshake and no new process in the guest.
 *
 * A connection leads to one VM, and is good for one use: the agent itself, a helper that serves files, or a
 * server on a port. Every function accepts a NULL pool, which keeps nothing. */
#pragma once

#include "lib/base/text.h"
#include "lib/base/uuid.h"

typedef struct LinkPool LinkPool;

int link_pool_new(LinkPool **ret);

/* The VM that a connection leads to. */
typedef struct LinkTarget {
        Uuid sandbox;
        int64_t generation;
} LinkTarget;

Name link_name(const LinkTarget *target, const char *use);

/* Takes the descriptor, on which nothing may be under way. */
void link_pool_put(LinkPool *pool, const Name *name, int *fd);

/* Returns the descriptor that was put last and is still open and silent, or -ENOENT. */
int link_pool_take(LinkPool *pool, const Name *name);

void link_pool_close(LinkPool *pool, const Name *name);
