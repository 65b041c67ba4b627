/* stats.c: a running sandbox's limits and use. Reading them neither wakes it nor counts as access. */
#include <inttypes.h>

#include "api/native/sandbox/handlers.h"
#include "api/native/sse.h"
#include "lib/base/text.h"
#include "lib/host/jail.h"
#include "lib/service/guest/guest_call.h"
#include "lib/service/sandbox/listing.h"

static int read_stats(Call *call, json_t **ret) {
        static const char *const from_guest[] = {
                "memory_max",     "memory_current",   "pids_max",         "pids_current",
                "cpu_usage_usec", "network_tx_bytes", "network_rx_bytes",
        };
        static const char *const from_gateway[] = {
                "tcp_active_connections", "tcp_total_connections", "tcp_denied_connections",
                "udp_active_mappings",    "bytes_forwarded",
        };
        auto_json json_t *reply = NULL, *counters = NULL;
        auto_sandbox Sandbox sandbox = {};

        int r = guest_call(&call->caller, &call->sandbox, USE_LOOK, "stats", NULL, &sandbox, &reply);
        if (r >= 0)
                r = sandbox_load_network_counters(&call->caller, &sandbox, &counters);
        if (r < 0)
                return r;

        json_t *stats = json_pack(
                "{so ss sb}", "sandbox_id", id_to_json("sbx_", call->sandbox.text), "cpu_max",
                FORMAT("%" PRId64 " %d", sandbox_cpu_quota(&sandbox) * CPU_PERIOD_USEC, CPU_PERIOD_USEC),
                "net_gateway_reachable", true);
        for (size_t i = 0; i < ELEMENTSOF(from_guest); i++)
                json_object_set_new(stats, from_guest[i],
                                    json_integer(MAX(field_int(reply, from_guest[i]), 0)));
        for (size_t i = 0; i < ELEMENTSOF(from_gateway); i++)
                json_object_set_new(stats, from_gateway[i],
                                    json_integer(field_int(counters, from_gateway[i])));

        *ret = stats;
        return 0;
}

int handle_get_stats(Call *call) {
        json_t *stats;
        int r = read_stats(call, &stats);
        return r < 0 ? r : call_reply(call, stats);
}

int handle_stream_stats(Call *call) {
        auto_sse Sse sse = {};
        auto_json json_t *stats = NULL;

        int r = read_stats(call, &stats);
        if (r >= 0)
                r = sse_reserve(&sse, call, call->sandbox.text);
        if (r < 0)
                return r;

        sse_begin(&sse);
        while (r >= 0) {
                if (stats)
                        sse_send(&sse, "metrics", SSE_NO_ID, TAKE_PTR(stats));
                task_sleep(SEC);
                if (!sse_is_alive(&sse))
                        break;
                if (!http_stream_congested(call->http))
                        r = read_stats(call, &stats);
        }
        return sse_end(&sse, r);
}
