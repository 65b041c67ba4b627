/* usage.h: what organizations have used, summed by the hour, the day or the month. */
#pragma once

#include "lib/service/page.h"

typedef struct UsagePeriod {
        const char *interval; /* "hour", "day" or "month". */
        usec_t from, to;      /* Whole hours. NEVER leaves that end open. */
} UsagePeriod;

/* BY_NAME, which sorts the records by their start and then by their organization. A caller who acts for the
 * operator gets those of every organization. */
int usage_list(Caller *caller, const UsagePeriod *period, const PageRequest *request, PageRows *ret);
