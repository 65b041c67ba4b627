/* socket_pool.h: connections that are kept for a moment after a request, so that the next request to the same
 * place needs no new one. Every function accepts a NULL pool, which keeps nothing. */
#pragma once

#include "lib/base/text.h"

typedef struct SocketPool SocketPool;

int socket_pool_new(SocketPool **ret);

/* Takes the descriptor, on which nothing may be under way. The name says where it leads, and what it is good
 * for. */
void socket_pool_put(SocketPool *pool, const Name *name, int *fd);

/* Returns the descriptor that was put last and is still open and silent, or -ENOENT. */
int socket_pool_take(SocketPool *pool, const Name *name);

void socket_pool_close(SocketPool *pool, const Name *name);
