/* report.h: stores a gateway's records and counters, and keeps the log within its bounds. */
#pragma once

#include "egress/egress.h"

/* The report is hostile input. since_trim counts the sandbox's records since its log was last trimmed. It
 * starts at INT32_MAX, so that a new gateway's first report trims. */
int report_store(Egress *egress, const char *sandbox, const char *organization, const json_t *report,
                 int64_t *since_trim);

/* Zeroes the counts of open connections, for a gateway that is gone. */
int report_no_flows(Egress *egress, const char *sandbox);
