/* serve.h: the life of one flow. */
#pragma once

#include "gateway/tcp/flow.h"

/* Decides what to do with a new flow, and carries it to its end. It runs in the flow's task. */
int serve_connection(Flow *flow);
