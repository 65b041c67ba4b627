/* logs.h: E2B's two routes for a sandbox's logs, which give its activity record. */
#pragma once

#include "api/e2b/call.h"

int e2b_get_logs(Call *call);
int e2b_get_log_entries(Call *call);
