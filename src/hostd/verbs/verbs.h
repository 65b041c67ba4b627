/* verbs.h: all that the other daemons can ask of root. */
#pragma once

#include "lib/ipc/ipc.h"

extern const IpcMethod host_verbs[];
