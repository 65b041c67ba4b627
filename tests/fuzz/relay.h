/* relay.h: a gateway that allows all of good.test but one path, and a flow of it whose two peers are the
 * fuzzer. */
#pragma once

#include <sys/socket.h>

#include "fuzz.h"
#include "gateway/tcp/flow.h"

#define SECRET "s3cr3t-t0k3n"
#define DENIED_PATH "/admin"
#define PUMPS_MAX 64

static inline Gateway *fuzzed_gateway(void) {
        static Gateway gateway;

        if (!gateway.config) {
                auto_json json_t *json = json_loads(
                        "{\"credentials\": {\"01900000-0000-7000-8000-000000000000\": {\"secret\": \"" SECRET
                        "\"}}, "
                        "\"policy\": {\"egress\": {\"default_action\": \"deny\", \"allow\": [{\"domain\": \"good.test\"}], "
                        "\"deny\": [{\"domain\": \"good.test\", \"path_prefix\": \"" DENIED_PATH "\"}]}, "
                        "\"network_credential_rules\": [{\"destination\": {\"exact_host\": \"good.test\", \"path_prefix\": \"/api\"}, "
                        "\"credential_header_bindings\": [{\"header_name\": \"x-key\", "
                        "\"credential_reference_id\": \"01900000-0000-7000-8000-000000000000\"}]}]}}",
                        0, NULL);

                gateway_init(&gateway);
                require(config_new(json, &gateway.config) >= 0);
        }
        json_decref(TAKE_PTR(gateway.records));
        json_decref(TAKE_PTR(gateway.requests_logged));
        return &gateway;
}

typedef struct Relayed {
        Flow flow;
        int guest, server; /* The peers' ends. */
} Relayed;

/* Nothing is flushed, so what the gateway sends stays in each stream's queue. */
static inline void relayed_open(Relayed *relayed) {
        Flow *flow = &relayed->flow;
        int guest[2], server[2];

        require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, guest) >= 0 &&
                socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, server) >= 0);
        *relayed = (Relayed) { .guest = guest[1], .server = server[1] };
        *flow = (Flow) {
                .gateway = fuzzed_gateway(),
                .guest = { .flow = flow, .fd = guest[0] },
                .server = { .flow = flow, .fd = server[0] },
                .target = { .name = "good.test", .ip = 0xc0000201, .port = 443 },
                .mode = FLOW_TLS_INTERCEPTED,
                .judges_requests = true,
        };
}

/* The input is pieces that each end at a "~". One that starts with "<" is the server's, and "." alone ends a
 * side. */
static inline void relayed_run(Relayed *relayed, Pump pump, void *userdata, const uint8_t *data,
                               size_t size) {
        int r = PUMP_IDLE;

        while (size > 0 && (r == PUMP_IDLE || r == PUMP_MORE)) {
                const uint8_t *end = memchr(data, '~', size);
                size_t length = end ? (size_t) (end - data) : size, skipped = length > 0 && data[0] == '<';
                int fd = skipped ? relayed->server : relayed->guest;

                if (length == skipped + 1 && data[skipped] == '.')
                        (void) shutdown(fd, SHUT_WR);
                else
                        (void) send(fd, data + skipped, length - skipped, MSG_NOSIGNAL);
                data += length + (end != NULL);
                size -= length + (end != NULL);

                relayed->flow.guest.readable = relayed->flow.server.readable = true;
                r = PUMP_MORE;
                for (int i = 0; i < PUMPS_MAX && r == PUMP_MORE; i++)
                        r = pump(&relayed->flow, userdata);
        }
}

static inline void relayed_done(Relayed *relayed) {
        stream_done(&relayed->flow.guest);
        stream_done(&relayed->flow.server);
        fd_close(&relayed->guest);
        fd_close(&relayed->server);
}

static inline bool is_good_host(const char *text, size_t length) {
        static const char *const spellings[] = { "good.test", "good.test." };
        const char *colon = memchr(text, ':', length);
        size_t size = colon ? (size_t) (colon - text) : length;

        for (size_t i = 0; i < ELEMENTSOF(spellings); i++)
                if (size == strlen(spellings[i]) && strncasecmp(text, spellings[i], size) == 0)
                        return true;
        return false;
}
