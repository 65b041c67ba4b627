/* operations.h: submitting operations, waiting for them, and reading their events. */
#pragma once

#include "lib/model/operation.h"
#include "lib/service/page.h"

/* Runs one transaction that claims the caller's idempotency key, and then lets queue() add the operation
 * under the given ID. A repeated request gets the first one's ID, and queue() is not called. */
typedef int (*QueueOperation)(Caller *caller, const Uuid *id, void *userdata);
int operation_submit(Caller *caller, QueueOperation queue, void *userdata, Uuid *ret_operation);

/* The same for a request that queues several operations, which share the ID of a group. */
int group_submit(Caller *caller, QueueOperation queue, void *userdata, Uuid *ret_group);

/* The "id" and "sandbox_id" of a group's operations, in order. */
int group_load(Caller *caller, const Uuid *group, json_t **rows);

int operation_load(Caller *caller, const Uuid *id, Operation *operation);

/* For a fork from operation_load(): the "id" and "sandbox_id" of its children's creates. */
static inline json_t *operation_children(const Operation *operation) {
        return field(operation->row, "children");
}

/* Gives the operation when it has ended, or as it is at the deadline. One that the caller has loaded already
 * is not read again if it has ended. */
int operation_await(Caller *caller, const Uuid *id, usec_t deadline, Operation *operation);

/* The same for each of a group's operations, which take() is handed in order. It stops at the first error. */
int group_await(Caller *caller, const Uuid *group, usec_t deadline,
                int (*take)(const Operation *operation, void *userdata), void *userdata);

/* Waits for its end, and fails if it has failed. */
int operation_await_success(Caller *caller, const Uuid *id, Operation *operation);

/* waiter_wait() on one of Service.watchers, with the time put down to the worker in Server-Timing. */
int await_worker(Waiter *watcher, usec_t deadline);

/* An event is a row of operation_events with its operation's verb, sandbox_id and volume_id, and for a
 * failure the message. "sequence" orders one operation's events, and "position" those of a sandbox. */
int operation_list_events(Caller *caller, const Uuid *id, const PageRequest *request, PageRows *ret);
int operation_events_after(Caller *caller, const Uuid *id, int64_t sequence, json_t **rows);

/* For a sandbox that the caller has loaded. The second returns the number of rows. */
int sandbox_last_event(Caller *caller, const Uuid *sandbox, int64_t *ret_position);
int sandbox_events_after(Caller *caller, const Uuid *sandbox, int64_t position, int limit, json_t **rows);
