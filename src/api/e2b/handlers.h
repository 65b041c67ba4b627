/* handlers.h: the handlers of every subject, for the route table. */
#pragma once

#include "api/e2b/envd/handlers.h"
#include "api/e2b/logs.h"
#include "api/e2b/network/handlers.h"
#include "api/e2b/sandbox/handlers.h"
#include "api/e2b/template/handlers.h"
