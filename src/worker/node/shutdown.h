/* shutdown.h: the Varlink methods that keep sandboxes across a shutdown of the node. Emptying a node of a
 * rack is another matter, which rack/drain.c handles. */
#pragma once

#include "lib/ipc/ipc.h"

/* Suspends every sandbox of the node, and returns once none has an operation left. */
int method_drain(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault);

/* Says what a drain would take, if it began now:
 *
 *   sandboxes   The number that it would suspend.
 *   needed_mib  The room in the pool that it is likely to need.
 *   most_mib    What it would store if every guest had written to all of its memory.
 *   room_mib    The room that the pool has, with its reserve.
 *   seconds     A rough guess of its time. */
int method_estimate_drain(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault);

/* Restores the sandboxes that were running when the node was drained. */
int method_wake(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault);
