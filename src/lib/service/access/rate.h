/* rate.h: limits on how often something happens, by a name. They live in this process alone. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/fault.h"

typedef struct Rate {
        usec_t interval;
        int64_t burst;
} Rate;

/* Counts one, and returns 0; or counts nothing, and returns how long until one would fit. */
usec_t rate_take(const char *name, Rate rate, usec_t now);
/* Takes back one that was counted, or all of them. */
void rate_refund(const char *name, Rate rate);
void rate_forget(const char *name);

/* The same, as a fault that says so after the complaint. */
int rate_require(const char *name, Rate rate, const char *complaint, Fault *fault);
