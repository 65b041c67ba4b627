/* serve.h: decides how a new connection is carried, and carries it. */
#pragma once

#include "gateway/tcp/flow.h"

int serve_connection(Flow *flow);
