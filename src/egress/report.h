/* report.h: stores a gateway's records and counters, and keeps the log within its bounds. */
#pragma once

#include "egress/egress.h"

/* The report is hostile input. since_trim counts for that sandbox, and starts at INT32_MAX. */
int report_store(Egress *egress, const char *sandbox, const char *organization, const json_t *report,
                 int64_t *since_trim);

/* For a gateway that is gone. */
int report_no_flows(Egress *egress, const char *sandbox);
