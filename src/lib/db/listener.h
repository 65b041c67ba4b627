/* listener.h: a connection of its own that receives PostgreSQL's notifications. */
#pragma once

#include "lib/base/clock.h"

typedef struct DbListener DbListener;

/* Calls back, from a task of its own, for each notification on the channels of a LISTEN statement. After each
 * (re)connect it calls back with NULL for both, since notifications may have been missed. A listener lives as
 * long as the process. ret may be NULL. */
typedef void (*DbNotify)(const char *channel, const char *payload, void *userdata);
int db_listen(const char *statement, DbNotify notify, void *userdata, DbListener **ret);

/* A time on the monotonic clock: the notifications of all commits before it have been handed over. Zero while
 * the listener is not connected. */
usec_t listener_heard_until(const DbListener *listener);

/* Has the listener move that time up to now, which takes one round trip. It does not wait. */
void listener_catch_up(DbListener *listener);

/* The same, and waits until that is done, the connection is lost, or the deadline has passed. */
void listener_await_catch_up(DbListener *listener, usec_t deadline);
