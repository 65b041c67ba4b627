/* keys.h: the node's two keys for egress, made on the first start. */
#pragma once

#include "egress/egress.h"

/* Makes those that are missing. */
int keys_load(Egress *egress);

/* Appends a new CA for one sandbox, with its key, as PEM. */
int keys_issue_intermediate(const Egress *egress, const char *sandbox, Buffer *out);

#define INTERMEDIATE_RENEWAL (12 * HOUR)
