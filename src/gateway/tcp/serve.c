/* serve.c: see serve.h. */
#include "gateway/tcp/serve.h"

#include "gateway/dns/resolver.h"
#include "gateway/dns/server.h"
#include "gateway/http/http1.h"
#include "gateway/http/http2.h"
#include "gateway/tcp/dial.h"
#include "gateway/tcp/greeting.h"
#include "gateway/tcp/tls.h"
#include "gateway/tcp/tunnel.h"
#include "lib/base/text.h"

/* How long a guest has for its first bytes. */
#define TIMEOUT_IF_SERVER_MAY_SPEAK (300 * MSEC)
#define TIMEOUT_IF_DENIED (850 * MSEC) /* They may yet name a host that is allowed. */
#define TIMEOUT_ONCE_BEGUN (5 * SEC)
#define TIMEOUT MINUTE

DEFINE_CLEANUP(Http1 *, http1_free)
DEFINE_CLEANUP(Http2 *, http2_free)

/* Leaves the bytes in the socket. At the deadline, a greeting is what it seems so far. */
static int await_greeting(Flow *flow, usec_t timeout, bool needs_http_host, Greeting *ret) {
        usec_t began = monotonic();
        ssize_t seen = 0;
        int r = 0;

        *ret = (Greeting) {};
        for (; r >= 0; r = flow_wait(flow, began + (seen > 0 ? TIMEOUT_ONCE_BEGUN : 0) + timeout)) {
                auto_free char *data = malloc(GREETING_SIZE_MAX);
                ssize_t size = data ? stream_peek(&flow->guest, data, GREETING_SIZE_MAX) : -ENOMEM;
                if (size < 0 && size != -EAGAIN)
                        return (int) size;

                if (size > seen) {
                        seen = size;
                        *ret = greeting_parse(data, (size_t) size);
                }
                if (ret->is_whole || size == 0 || size == GREETING_SIZE_MAX ||
                    (size > 0 && flow->guest.hung_up) ||
                    (size > 0 && ret->kind != GREETING_TLS && !needs_http_host))
                        return 0;
        }
        return r == -ETIMEDOUT ? 0 : r;
}

/* A client may take an answer that comes before its request for a broken connection. */
static int answer_in_tls(Flow *flow, const Refusal *refusal) {
        usec_t deadline = after(TIMEOUT);
        char byte;

        int r = tls_accept(flow, false);
        while (r >= 0 && stream_read(&flow->guest, &byte, 1) == -EAGAIN)
                r = flow_wait(flow, deadline);
        return r < 0 ? r : refusal_send(refusal, &flow->guest);
}

static int answer(Flow *flow, const Greeting *greeting, const Refusal *refusal) {
        flow->carriage = CARRY_NOTHING;
        stream_done(&flow->server);

        if (greeting->kind == GREETING_TLS)
                return answer_in_tls(flow, refusal);
        return greeting->kind == GREETING_HTTP ? refusal_send(refusal, &flow->guest) : -EACCES;
}

static int carry_http1(Flow *flow) {
        auto_cleanup(http1_freep) Http1 *http = http1_new(flow);
        return http ? flow_run(flow, http1_pump, http) : -ENOMEM;
}

static int carry_http2(Flow *flow) {
        auto_cleanup(http2_freep) Http2 *http = http2_new(flow);
        return http ? flow_run(flow, http2_pump, http) : -ENOMEM;
}

/* The server's handshake comes first, so that the guest is given the version of HTTP that the server speaks.
 */
static int carry_opened(Flow *flow, const Greeting *greeting, const char *rule, Refusal *refusal) {
        char trouble[TLS_TROUBLE_SIZE];

        int is_h2 = tls_connect(flow, greeting->offers_h2, greeting->offers_h1, trouble);
        if (is_h2 == -ECANCELED)
                return is_h2;
        if (is_h2 < 0) {
                (void) refuse(flow, refusal, 502, (Record) { .rule = rule, .target = &flow->target },
                              "%s cannot be reached: %s", flow->target.name, trouble);
                return answer(flow, greeting, refusal);
        }

        int r = tls_accept(flow, is_h2);
        if (r == -EPROTO)
                audit(flow->gateway,
                      &(Record) {
                              flow_kind(flow), FAILED, rule, &flow->target,
                              .reason =
                                      "the client broke off its handshake; it may not trust the interception CA" });
        return r < 0 ? r : is_h2 ? carry_http2(flow) : carry_http1(flow);
}

static Carriage choose_carriage(const Rules *rules, Verdict verdict, const Greeting *greeting) {
        if (greeting->kind == GREETING_TLS)
                return verdict.terminates ? CARRY_OPENED : CARRY_SEALED;
        return greeting->kind == GREETING_HTTP && (verdict.by_name || !verdict.allowed ||
                                                   (rules->denies_names && greeting->name[0]))
                       ? CARRY_HTTP
                       : CARRY_BYTES;
}

/* A connection that was made while the guest was silent is kept if it will do, since a server may take only
 * one. */
static int connect_server(Flow *flow, const Target *chosen, Refusal *refusal, Verdict *verdict) {
        if (flow->server.fd >= 0) {
                *verdict = flow_judge(flow);
                if (verdict->allowed && (!flow->is_resolved || streq(flow->target.name, chosen->name)))
                        return 0;

                stream_abort(&flow->server);
                flow->target.ip = chosen->ip;
        }
        return dial(flow, flow->carriage, refusal, verdict);
}

static int carry(Flow *flow, const Target *chosen, const Greeting *greeting) {
        Refusal refusal = {};

        /* What the client says counts, and not what it once looked up. */
        if (greeting->kind == GREETING_TLS || greeting->kind == GREETING_HTTP)
                text_set(flow->target.name, "%s", greeting->name);

        const Rules *rules = &flow->gateway->config->rules;
        Verdict verdict = rules_judge(rules, &flow->target);
        Carriage carriage = flow->carriage = choose_carriage(rules, verdict, greeting);
        if (carriage == CARRY_OPENED && !flow->target.name[0]) {
                (void) deny(flow, verdict.allowed ? "tls_interception" : verdict.rule,
                            "the client named no server (SNI)", &refusal);
                return answer(flow, greeting, &refusal);
        }

        flow->keeps_greeting = carriage == CARRY_BYTES && !greeting->is_whole;
        int r = connect_server(flow, chosen, &refusal, &verdict);

        /* Where nothing would have been opened, a server's failure looks as it would without a gateway. */
        if (r == -EACCES && (refusal.status < 500 || carriage >= CARRY_HTTP))
                return answer(flow, greeting, &refusal);
        if (r < 0)
                return r;
        return carriage == CARRY_OPENED ? carry_opened(flow, greeting, verdict.rule, &refusal)
               : carriage == CARRY_HTTP ? carry_http1(flow)
                                        : flow_run(flow, tunnel_pump, NULL);
}

/* In SSH, SMTP and others the server speaks first. Returns 1 if it did, or 0 if the guest was only slow. */
static int await_either(Flow *flow) {
        Refusal refusal = {};
        Verdict verdict;
        char byte;

        int r = dial(flow, CARRY_BYTES, &refusal, &verdict);
        for (; r >= 0; r = flow_wait(flow, NEVER)) {
                if (stream_peek(&flow->server, &byte, 1) != -EAGAIN ||
                    stream_peek(&flow->guest, &byte, 1) == 0)
                        return 1;
                if (stream_peek(&flow->guest, &byte, 1) != -EAGAIN)
                        return 0;
        }
        return r;
}

int serve_connection(Flow *flow) {
        if (flow->target.port == DNS_PORT)
                return dns_serve(flow);

        const Rules *rules = &flow->gateway->config->rules;
        Greeting greeting = {};

        resolver_recall(flow->gateway, &flow->target);
        const Target chosen = flow->target;
        Verdict verdict = gateway_judge(flow->gateway, &chosen);
        bool may_be_blind = verdict.allowed && !verdict.needs_http;
        bool needs_host = !may_be_blind || verdict.by_name || rules->denies_names;
        bool may_be_transformed = chosen.port == HTTPS_PORT && rules->transformed.count > 0;
        if (!needs_host && !verdict.terminates && !may_be_transformed)
                return carry(flow, &chosen, &greeting);

        int r = await_greeting(flow,
                               may_be_blind      ? TIMEOUT_IF_SERVER_MAY_SPEAK
                               : verdict.allowed ? TIMEOUT
                                                 : TIMEOUT_IF_DENIED,
                               needs_host, &greeting);
        if (r >= 0 && greeting.kind == GREETING_NONE && may_be_blind) {
                r = await_either(flow);
                if (r > 0)
                        return flow_run(flow, tunnel_pump, NULL);
                if (r == 0)
                        r = await_greeting(flow, TIMEOUT_IF_SERVER_MAY_SPEAK, needs_host, &greeting);
        }
        return r < 0 ? r : carry(flow, &chosen, &greeting);
}
