/* throttle.c: a token bucket. The gateway stops reading while it is empty, and TCP then slows the sender
 * down. */
#include "gateway/tcp/throttle.h"

#include "gateway/tcp/flow.h"

#define TICK (20 * MSEC)
#define BURST (100 * MSEC)

static int on_tick(sd_event_source *, uint64_t, void *userdata) {
        Gateway *gateway = userdata;
        Flow *flow = TAILQ_FIRST(&gateway->flows);

        /* The first flow to be served may take the whole allowance, so the flows take turns at being
         * first. */
        if (flow) {
                TAILQ_REMOVE(&gateway->flows, flow, link);
                TAILQ_INSERT_TAIL(&gateway->flows, flow, link);
        }
        TAILQ_FOREACH(flow, &gateway->flows, link)
                flow_schedule(flow);
        return 0;
}

size_t throttle_allow(Gateway *gateway, size_t size) {
        int64_t rate = gateway->config->bytes_per_second;
        if (rate == 0)
                return size;

        usec_t now = monotonic(), passed = MIN(now - gateway->refilled_at, 10 * SEC);
        if (passed >= TICK) {
                gateway->allowance =
                        MIN(gateway->allowance + rate * (passed / MSEC) / 1000, rate * (BURST / MSEC) / 1000);
                gateway->refilled_at = now;
        }
        if (gateway->allowance > 0)
                return MIN(size, (size_t) gateway->allowance);

        timer_arm(&gateway->refill_timer, TICK, on_tick, gateway);
        return 0;
}

void throttle_charge(Gateway *gateway, size_t size) {
        gateway->counters.bytes += (int64_t) size;
        if (gateway->config->bytes_per_second > 0)
                gateway->allowance -= (int64_t) size;
}
