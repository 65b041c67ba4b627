/* lifetime.h: a sandbox's fixed end, which no use puts off. E2B's timeouts are these. */
#pragma once

#include "lib/service/service.h"

/* A running sandbox ends that many seconds from now. With only_later, an end that is later stays, and a
 * sandbox that has none gets none. */
int lifetime_set_end(Caller *caller, const Uuid *sandbox, int64_t seconds, bool only_later);

/* For a sandbox that is about to be woken: how long it then runs. */
int lifetime_set_next_run(Caller *caller, const Uuid *sandbox, int64_t seconds);

/* How long it may stay saved before it is deleted. Negative: for ever. */
int lifetime_set_retention(Caller *caller, const Uuid *sandbox, int64_t seconds);
