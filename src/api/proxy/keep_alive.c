/* keep_alive.c: decides which connections to guests' servers go to the pool of links. keep_alive.h says why.
 */
#include "api/proxy/keep_alive.h"

#include "lib/base/monitor.h"

#define SLOW_ANSWER (250 * MSEC)

void keep_alive_prepare(KeepAlive *keep, Channel *channel, const Forward *forward, const char *host,
                        bool may_reuse) {
        const HttpRequest *http = forward->http;

        *keep = (KeepAlive) {
                channel,
                .is_wanted = streq(http_method(http), "GET") && http_body_length(http) == 0 &&
                             !http_header(http, "upgrade"),
                .waits_for_handshake = forward->uses_tls,
                .slow_at = NEVER,
        };
        text_set(keep->use.text, "%d %d %x", forward->port, forward->skips_loopback,
                 forward->uses_tls ? text_hash(host) | 1 : 0);
        channel->call.stream_use = keep->is_wanted && may_reuse ? keep->use.text : NULL;
}

static void make_way(KeepAlive *keep) {
        Service *service = keep->channel->caller->service;

        keep->slow_at = NEVER;
        waiter_join(&keep->slow_dial, &service->slow_dials, keep->name.text);
        socket_pool_close(service->links, &keep->name);
}

void keep_alive_begin(KeepAlive *keep) {
        const GuestCall *call = &keep->channel->call;

        keep->name = link_name(&call->target, keep->use.text);
        if (call->resumes_stream)
                return;

        /* A handshake or a body can be left waiting too, and those waits do not come through here. */
        if (!keep->is_wanted || keep->waits_for_handshake)
                make_way(keep);
        else
                keep->slow_at = after(SLOW_ANSWER);
}

int keep_alive_wait(KeepAlive *keep, uint32_t events) {
        int r = channel_wait(keep->channel, events, keep->slow_at);
        if (r != -ETIMEDOUT)
                return r;

        make_way(keep);
        return 0;
}

void keep_alive_note_answer(KeepAlive *keep) {
        keep->slow_at = NEVER;
        waiter_leave(&keep->slow_dial);
}

void keep_alive_end(KeepAlive *keep, bool is_clean) {
        waiter_leave(&keep->slow_dial);
        if (!is_clean || !keep->is_wanted)
                return;

        GuestCall *call = &keep->channel->call;
        if (!agent_link_is_drained(&call->link))
                return;

        IN_MONITOR;
        if (wait_list_count(&keep->channel->caller->service->slow_dials, keep->name.text) == 0)
                socket_pool_put(call->pool, &keep->name, &call->link.fd);
}
