/* methods.h: what the node's own units and consoles ask of the worker: to suspend the sandboxes for a
 * shutdown, to wake them after it, and how it is doing. */
#pragma once

#include "lib/ipc/ipc.h"

extern const IpcMethod worker_methods[];
