/* clock.c: measures a guest's clock as NTP does, and tells the agent how far off it is. An amount stays right
 * however long it takes to reach the guest, which a time of day would not. */
#include "worker/guest/clock.h"

#include "lib/agent/client.h"
#include "lib/model/tenancy.h"

#define CALL_TIMEOUT (5 * SEC)
#define ERROR_TOLERATED (2 * MSEC)

typedef struct Reading {
        usec_t error;      /* How far the guest is ahead, if the call took equally long each way. */
        usec_t round_trip; /* The error may be wrong by half of this. */
} Reading;

static int call_clock(Vm *vm, const char *token, const json_t *arguments, const atomic_bool *interrupt,
                      Reading *ret) {
        auto_agent_link AgentLink link = AGENT_LINK_INIT;
        auto_json json_t *reply = NULL;
        usec_t deadline = after(CALL_TIMEOUT);

        link.interrupt = interrupt;
        int r = agent_connect(&link, vm->machine.text, deadline);
        usec_t sent = monotonic();
        if (r >= 0)
                r = agent_send(&link, token, "clock", arguments, deadline);
        if (r >= 0)
                r = agent_receive(&link, deadline, &reply);
        if (r < 0)
                return field_is(reply, "error", "unknown_call") ? -EOPNOTSUPP : r;

        ret->round_trip = monotonic() - sent;
        ret->error = MAX(field_int(reply, "time_usec"), 0) - (wall_clock() - ret->round_trip / 2);
        return 0;
}

int guest_correct_clock(Vm *vm, const Sandbox *sandbox, const atomic_bool *interrupt) {
        auto_json json_t *first = arguments_with_tenancy(sandbox, NULL);
        const char *token = sandbox->agent_token;
        Reading reading;

        int r = call_clock(vm, token, first, interrupt, &reading);
        if (r < 0 || llabs(reading.error) <= MAX(reading.round_trip, ERROR_TOLERATED))
                return r;

        auto_json json_t *arguments = json_pack("{sI}", "adjust_usec", (json_int_t) -reading.error);
        return call_clock(vm, token, arguments, interrupt, &reading);
}
