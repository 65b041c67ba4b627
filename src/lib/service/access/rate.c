/* rate.c: token buckets by name. Each is kept as one number: the time at which it will be full again. */
#include "lib/service/access/rate.h"

#include <inttypes.h>

#include "lib/base/json.h"
#include "lib/base/monitor.h"
#include "lib/base/text.h"

#define SWEEP_INTERVAL MINUTE

static json_t *full_at;

static void sweep(usec_t now) {
        static usec_t due;
        const char *name;
        json_t *time;
        void *next;

        if (now < due)
                return;

        due = now + SWEEP_INTERVAL;
        json_object_foreach_safe(full_at, next, name, time)
                if (json_integer_value(time) <= now)
                        json_object_del(full_at, name);
}

usec_t rate_take(const char *name, Rate rate, usec_t now) {
        IN_MONITOR;
        if (!full_at)
                full_at = json_object();
        sweep(now);

        usec_t then = MAX(field_int(full_at, name), now) + rate.interval,
               excess = then - now - rate.burst * rate.interval;
        if (excess > 0)
                return excess;

        json_object_set_new(full_at, name, json_integer(then));
        return 0;
}

void rate_refund(const char *name, Rate rate) {
        IN_MONITOR;
        usec_t then = field_int(full_at, name) - rate.interval;

        /* Otherwise requests that are refused by another limit could fill the table with names. */
        if (then <= monotonic())
                rate_forget(name);
        else
                (void) json_integer_set(field(full_at, name), then);
}

void rate_forget(const char *name) {
        IN_MONITOR;
        json_object_del(full_at, name);
}

int rate_require(const char *name, Rate rate, const char *complaint, Fault *fault) {
        int64_t seconds = (rate_take(name, rate, monotonic()) + SEC - 1) / SEC;
        if (seconds == 0)
                return 0;

        fault_set(fault, FAULT_RATE_LIMITED, "%s; try again in %" PRId64 " s", complaint, seconds);
        fault_add_detail(fault, "retry_after", FORMAT("%" PRId64, seconds));
        return FAULTED;
}
