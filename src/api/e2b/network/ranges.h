/* ranges.h: arithmetic on lists of IPv4 addresses and ranges. Other texts in a list, such as domains, are
 * ignored. */
#pragma once

#include "lib/base/json.h"

bool ranges_have_everything(const json_t *texts);

/* Appends, as {"cidr": ...}, what is in the first list and not in the second. Returns -E2BIG if
 * out would have more than max items. */
int ranges_subtract(const json_t *texts, const json_t *holes, size_t max, json_t *out);
