/* keys.h: the node's two keys for egress: the interception CA, and the key that opens sealed secrets. */
#pragma once

#include "egress/egress.h"

/* Makes a key that is missing, as both are at the first start. */
int keys_load(Egress *egress);

/* Appends a new CA for one sandbox, with its key, as PEM. */
int keys_issue_intermediate(const Egress *egress, const char *sandbox, Buffer *out);

#define INTERMEDIATE_RENEWAL (12 * HOUR)
