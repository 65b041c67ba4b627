/* socks.c: talks to a sandbox's own SOCKS5 proxy. A tenant chooses the proxy, so nothing that it sends is
 * trusted. */
#include "gateway/tcp/socks.h"

#include "lib/base/text.h"

#define VERSION 5
#define LOGIN_VERSION 1
#define COMMAND_CONNECT 1
#define CONNECT_HEAD_SIZE 4

enum {
        METHOD_NONE = 0,
        METHOD_LOGIN = 2
};
enum {
        ADDRESS_IPV4 = 1,
        ADDRESS_NAME = 3,
        ADDRESS_IPV6 = 4
};

#define PUT(stream, ...)                                                                                     \
        stream_write((stream), (const uint8_t[]) { __VA_ARGS__ }, sizeof((const uint8_t[]) { __VA_ARGS__ }))

ssize_t socks_reply_lacks(SocksStep step, const uint8_t *data, size_t size) {
        size_t whole = 2;

        if (size > 0 && data[0] != (step == SOCKS_LOGIN ? LOGIN_VERSION : VERSION))
                return -EPROTO;

        /* A proxy that refuses may not send the rest of the reply. */
        if (step == SOCKS_CONNECT && size >= 2 && data[1] == 0) {
                if (size <= CONNECT_HEAD_SIZE)
                        return (ssize_t) (CONNECT_HEAD_SIZE + 1 - size);

                size_t address = data[3] == ADDRESS_IPV4   ? 4
                                 : data[3] == ADDRESS_IPV6 ? 16
                                 : data[3] == ADDRESS_NAME ? 1U + data[CONNECT_HEAD_SIZE]
                                                           : 0;
                if (address == 0)
                        return -EPROTO;
                whole = CONNECT_HEAD_SIZE + address + sizeof(uint16_t);
        }
        return size < whole ? (ssize_t) (whole - size) : 0;
}

/* Sends what is queued, and returns the reply's result. */
static int await_reply(Flow *flow, SocksStep step, usec_t deadline) {
        uint8_t reply[SOCKS_REPLY_MAX] = {};
        size_t size = 0;

        for (;;) {
                ssize_t lacking = socks_reply_lacks(step, reply, size);
                if (lacking <= 0)
                        return lacking < 0 ? (int) lacking : reply[1];

                ssize_t count = stream_read(&flow->server, reply + size, (size_t) lacking);
                int r = count == -EAGAIN ? flow_wait(flow, deadline) : count == 0 ? -ECONNRESET : (int) count;
                if (r < 0)
                        return r;
                size += (size_t) MAX(count, 0);
        }
}

static int put_text(Stream *stream, const char *text) {
        int r = strlen(text) > UINT8_MAX ? -EINVAL : PUT(stream, (uint8_t) strlen(text));
        return r < 0 ? r : stream_write_text(stream, text);
}

static int agree_on_method(Flow *flow, const Socks *proxy, usec_t deadline) {
        int r = proxy->username ? PUT(&flow->server, VERSION, 2, METHOD_NONE, METHOD_LOGIN)
                                : PUT(&flow->server, VERSION, 1, METHOD_NONE);
        return r < 0 ? r : await_reply(flow, SOCKS_METHOD, deadline);
}

static int log_in(Flow *flow, const Socks *proxy, usec_t deadline) {
        int r = PUT(&flow->server, LOGIN_VERSION);
        if (r >= 0)
                r = put_text(&flow->server, proxy->username);
        if (r >= 0)
                r = put_text(&flow->server, proxy->password);
        return r < 0 ? r : await_reply(flow, SOCKS_LOGIN, deadline);
}

static int ask_for_target(Flow *flow, usec_t deadline) {
        Stream *server = &flow->server;
        uint32_t address = htonl(flow->target.ip);
        uint16_t port = htons(flow->target.port);

        int r = PUT(server, VERSION, COMMAND_CONNECT, 0, flow->is_resolved ? ADDRESS_NAME : ADDRESS_IPV4);
        if (r >= 0)
                r = flow->is_resolved ? put_text(server, flow->target.name)
                                      : stream_write(server, &address, sizeof(address));
        if (r >= 0)
                r = stream_write(server, &port, sizeof(port));
        return r < 0 ? r : await_reply(flow, SOCKS_CONNECT, deadline);
}

static const char *describe_refusal(int result) {
        static const char *const refusals[] = {
                [2] = "its rules do not allow the connection",
                [3] = "it cannot reach the network",
                [4] = "it cannot reach the host",
                [5] = "the server refused it",
                [6] = "it got no answer in time",
        };

        return (size_t) result < ELEMENTSOF(refusals) && refusals[result] ? refusals[result]
                                                                          : "it did not connect";
}

int socks_connect(Flow *flow, const Socks *proxy, usec_t deadline, char problem[TLS_PROBLEM_SIZE]) {
        const char *refusal = "it wants another kind of login";

        int r = agree_on_method(flow, proxy, deadline);
        if (r == METHOD_LOGIN && proxy->username) {
                r = log_in(flow, proxy, deadline);
                refusal = "it refused the login";
        }
        if (r == 0) {
                r = ask_for_target(flow, deadline);
                refusal = describe_refusal(r);
        }
        if (r == 0)
                return 0;

        text_format(problem, TLS_PROBLEM_SIZE, "%s",
                    r > 0          ? refusal
                    : r == -EPROTO ? "it does not speak SOCKS5"
                                   : strerror(-r));
        return r < 0 ? r : -ECONNREFUSED;
}
