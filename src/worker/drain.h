/* drain.h: suspends every sandbox, so that a node can shut down and lose nothing. */
#pragma once

#include "lib/ipc/ipc.h"

extern const IpcMethod worker_methods[];
