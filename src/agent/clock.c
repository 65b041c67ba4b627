/* clock.c: the call with which the host keeps a running guest's clock right. The guest has no time server
 * that it is sure to reach, and its clock runs at the rate of the hardware, which the node's own is corrected
 * for. */
#include <sys/time.h>
#include <time.h>

#include "agent/calls.h"

/* A smaller error is taken up by running the clock a little faster or slower, so that time never goes back.
 * The kernel makes up half a millisecond in a second that way. */
#define STEP_MIN (128 * MSEC)

int clock_set(usec_t time) {
        return checked(clock_settime(CLOCK_REALTIME, &(struct timespec) { time / SEC, time % SEC * 1000 }));
}

static int adjust(usec_t amount) {
        return llabs(amount) >= STEP_MIN ? clock_set(wall_clock() + amount)
                                         : checked(adjtime(&(struct timeval) { .tv_usec = amount }, NULL));
}

json_t *call_clock(Connection *, json_t *request) {
        int r = field(request, "adjust_usec") ? adjust(field_int(request, "adjust_usec")) : 0;

        return r < 0 ? call_error("failed", "cannot adjust the clock: %s", strerror(-r))
                     : json_pack("{sI}", "time_usec", (json_int_t) wall_clock());
}
