/* serve.c: decides how much of a new connection the gateway must look at, and then carries it.
 *
 * At first only an address and a port are known. If the rules allow those and no name could change the
 * verdict, the bytes pass unread. Otherwise the gateway peeks at the guest's first bytes, the greeting, for a
 * TLS server name or an HTTP Host, and judges that. A flow that is allowed only for its name goes to an
 * address that the gateway looked up itself, and normally has each request checked, so that an allowed name
 * cannot front for another.
 *
 * In some protocols the server speaks first, so a silent guest is given only a moment where the rules would
 * allow such a protocol. A refusal is sent as an HTTP response where possible, so that the user sees which
 * rule caused it. */
#include "gateway/tcp/serve.h"

#include "gateway/dns/resolver.h"
#include "gateway/dns/server.h"
#include "gateway/http/http.h"
#include "gateway/tcp/dial.h"
#include "gateway/tcp/greeting.h"
#include "gateway/tcp/tls.h"
#include "gateway/tcp/tunnel.h"
#include "lib/base/text.h"

/* How long the guest has for its first bytes, by case. */
#define TIMEOUT_IF_SERVER_MAY_SPEAK (300 * MSEC)
#define TIMEOUT_IF_DENIED (850 * MSEC) /* The bytes may yet name an allowed host. */
#define TIMEOUT_ONCE_BEGUN (5 * SEC)
#define CLIENT_TIMEOUT MINUTE

DEFINE_CLEANUP(Http1 *, http1_free)
DEFINE_CLEANUP(Http2 *, http2_free)

/* Peeks until the greeting says enough, and leaves the bytes in the socket. At the deadline it returns what
 * the greeting seems to be so far. */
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

/* Waits for the start of the request before it refuses, since a client may take an earlier answer for a
 * broken connection. */
static int answer_in_tls(Flow *flow, const Refusal *refusal) {
        usec_t deadline = after(CLIENT_TIMEOUT);
        char byte;

        int r = tls_accept(flow, false);
        while (r >= 0 && stream_read(&flow->guest, &byte, 1) == -EAGAIN)
                r = flow_wait(flow, deadline);
        return r < 0 ? r : refusal_send(refusal, &flow->guest);
}

static int answer(Flow *flow, const Greeting *greeting, const Refusal *refusal) {
        flow->mode = FLOW_UNDECIDED;
        stream_done(&flow->server);

        if (greeting->kind == GREETING_TLS)
                return greeting->name[0] || !flow->gateway->config->resets_nameless_tls
                               ? answer_in_tls(flow, refusal)
                               : -EACCES;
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
static int carry_intercepted(Flow *flow, const Greeting *greeting, const char *rule, Refusal *refusal) {
        char problem[TLS_PROBLEM_SIZE];

        int is_h2 = tls_connect(flow, greeting->offers_h2, greeting->offers_h1, problem);
        if (is_h2 == -ECANCELED)
                return is_h2;
        if (is_h2 < 0) {
                (void) refuse(flow, refusal, 502, (Record) { .rule = rule, .target = &flow->target },
                              "%s cannot be reached: %s", flow->target.name, problem);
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

static FlowMode choose_mode(const Rules *rules, Verdict verdict, const Greeting *greeting) {
        if (greeting->kind == GREETING_TLS)
                return verdict.terminates ? FLOW_TLS_INTERCEPTED : FLOW_TLS_PASSTHROUGH;
        return greeting->kind == GREETING_HTTP &&
                               (verdict.by_name || verdict.needs_http || !verdict.allowed ||
                                (rules->denies_names && greeting->name[0]))
                       ? FLOW_HTTP
                       : FLOW_RAW;
}

/* Dials the server. A connection that was made while the guest was silent is kept if the rules still allow
 * it, since a server may accept only one. */
static int connect_server(Flow *flow, const Target *chosen, Refusal *refusal, Verdict *verdict) {
        if (flow->server.fd >= 0) {
                *verdict = flow_judge(flow);
                if (verdict->allowed && (!flow->is_resolved || streq(flow->target.name, chosen->name)))
                        return 0;

                stream_abort(&flow->server);
                flow->target.ip = chosen->ip;
        }
        return dial(flow, flow->mode, refusal, verdict);
}

static int carry(Flow *flow, const Target *chosen, const Greeting *greeting) {
        Refusal refusal = {};

        /* The name in the greeting replaces the one that was guessed from the guest's lookups. */
        if (greeting->kind == GREETING_TLS || greeting->kind == GREETING_HTTP)
                text_set(flow->target.name, "%s", greeting->name);

        const Rules *rules = &flow->gateway->config->rules;
        Verdict verdict = rules_judge(rules, &flow->target);
        FlowMode mode = flow->mode = choose_mode(rules, verdict, greeting);
        if (mode == FLOW_TLS_INTERCEPTED && !flow->target.name[0]) {
                (void) deny(flow, verdict.allowed ? "tls_interception" : verdict.rule,
                            "the client named no server (SNI)", &refusal);
                return answer(flow, greeting, &refusal);
        }

        if (verdict.allowed && !flow->target.name[0] && rules_deny_requests_by_name(rules, chosen)) {
                (void) deny(flow, RULE_FOR_NAME, FORMAT("ask for %s by its name", chosen->name), &refusal);
                return answer(flow, greeting, &refusal);
        }

        flow->keeps_greeting = mode == FLOW_RAW && !greeting->is_whole;
        int r = connect_server(flow, chosen, &refusal, &verdict);

        /* On a flow that the gateway would not have read, a server's failure is passed on as a reset, as it
         * would look without a gateway. */
        if (r == -EACCES && (refusal.status < 500 || mode >= FLOW_HTTP))
                return answer(flow, greeting, &refusal);
        if (r < 0)
                return r;
        return mode == FLOW_TLS_INTERCEPTED ? carry_intercepted(flow, greeting, verdict.rule, &refusal)
               : mode == FLOW_HTTP          ? carry_http1(flow)
                                            : flow_run(flow, tunnel_pump, NULL);
}

/* Dials for a silent guest, since in SSH, SMTP and others the server speaks first. Returns 1 if it did, or 0
 * if the guest was only slow. */
static int await_either(Flow *flow) {
        Refusal refusal = {};
        Verdict verdict;
        char byte;

        int r = dial(flow, FLOW_RAW, &refusal, &verdict);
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
        bool may_be_raw = verdict.allowed && !verdict.needs_http;
        bool needs_host = !may_be_raw || verdict.by_name || rules->denies_names;
        bool may_be_transformed = chosen.port == HTTPS_PORT && rules->transformed.count > 0;
        if (!needs_host && !verdict.terminates && !may_be_transformed)
                return carry(flow, &chosen, &greeting);

        int r = await_greeting(flow,
                               may_be_raw        ? TIMEOUT_IF_SERVER_MAY_SPEAK
                               : verdict.allowed ? CLIENT_TIMEOUT
                                                 : TIMEOUT_IF_DENIED,
                               needs_host, &greeting);
        if (r >= 0 && greeting.kind == GREETING_NONE && may_be_raw) {
                r = await_either(flow);
                if (r > 0)
                        return flow_run(flow, tunnel_pump, NULL);
                if (r == 0)
                        r = await_greeting(flow, TIMEOUT_IF_SERVER_MAY_SPEAK, needs_host, &greeting);
        }
        return r < 0 ? r : carry(flow, &chosen, &greeting);
}
