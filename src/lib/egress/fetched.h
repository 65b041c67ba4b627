/* fetched.h: what space-egress and space-secrets agree on.
 *
 * The method Fetch takes "arns", and replies with "outcomes" in the same order. Each is one of:
 *
 *   {value}                 The secret, which fits into a header.
 *   {problem, is_passing}   Words for the credential's owner. A passing one keeps the last value.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/egress/http.h"

#define FETCH_BATCH_MAX 32

/* No request is begun later than this into a call. */
#define FETCH_TIME (20 * SEC)
