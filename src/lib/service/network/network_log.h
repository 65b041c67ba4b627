/* network_log.h: the network log: the decisions of the gateways. A row has a "sequence", a "sandbox_id" and
 * the "record". */
#pragma once

#include "lib/service/page.h"

/* BY_SEQUENCE. It lists the records of one sandbox, or with NULL those of the whole organization. A deleted
 * sandbox keeps its log for as long as its row lasts. */
int network_log_list(Caller *caller, const Uuid *sandbox, bool newest_first, const PageRequest *request,
                     PageRows *ret);
