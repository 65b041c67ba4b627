/* attempt.c: reads a URL as an attempt, and takes an attempt through the stages of a gateway. */
#include "lib/service/network/attempt.h"

#include <strings.h>

#include "lib/base/text.h"
#include "lib/egress/gateway.h"

typedef struct Scheme {
        const char *prefix;
        Protocol protocol;
        uint16_t port;
        bool is_websocket;
} Scheme;

static const Scheme schemes[] = {
        { "http://", PROTOCOL_HTTP, HTTP_PORT, false }, { "https://", PROTOCOL_HTTPS, HTTPS_PORT, false },
        { "ws://", PROTOCOL_HTTP, HTTP_PORT, true },    { "wss://", PROTOCOL_HTTPS, HTTPS_PORT, true },
        { "tcp://", PROTOCOL_RAW, 0, false },
};

static const Scheme *find_scheme(const char *url) {
        for (const Scheme *scheme = schemes; scheme < schemes + ELEMENTSOF(schemes); scheme++)
                if (strncasecmp(url, scheme->prefix, strlen(scheme->prefix)) == 0)
                        return scheme;
        return NULL;
}

/* The messages do not repeat the URL, which may hold a login or a signature. */
static int refuse_url(Fault *fault, const char *complaint) {
        return fail_field(fault, FAULT_INVALID, "url", "url %s", complaint);
}

int attempt_from_url(const char *url, Attempt *ret, Fault *fault) {
        const Scheme *scheme = find_scheme(url);
        if (!scheme)
                return refuse_url(fault, "must begin with https://, http://, wss://, ws:// or tcp://");
        if (strpbrk(url, "# \t\r\n"))
                return refuse_url(fault, "holds white space or a #, which no client would send");

        const char *authority = url + strlen(scheme->prefix);
        size_t length = strcspn(authority, "/?");
        Attempt attempt = { scheme->protocol, .has_body = scheme->is_websocket };
        Target *target = &attempt.target;

        if (!authority_parse(authority, length, target->name, &target->port))
                return refuse_url(fault,
                                  "must have a domain or an IPv4 address, perhaps a port, and no login");
        target->lacks_address =
                !ip_parse(FORMAT("%.*s", (int) strcspn(authority, ":/?"), authority), &target->ip);
        if (target->port == 0)
                target->port = scheme->port;

        if (scheme->protocol != PROTOCOL_RAW) {
                attempt.method = "GET";
                attempt.path = authority[length] == '/' ? authority + length : "/";
        } else if (target->port == 0 || authority[length])
                return refuse_url(fault, "must be tcp://HOST:PORT, with a port and no path");

        *ret = attempt;
        return 0;
}

static Verdict judge_connection(const Rules *rules, const Attempt *attempt) {
        Verdict verdict = rules_judge(rules, &attempt->target);

        if (verdict.allowed && verdict.needs_http && attempt->protocol == PROTOCOL_RAW)
                verdict_deny(&verdict, ONLY_FOR_HTTP);

        /* A client that dials an address sends no server name, and interception needs one. */
        if (verdict.allowed && verdict.terminates && attempt->protocol == PROTOCOL_HTTPS &&
            !attempt->target.name[0])
                return (Verdict) { .rule = "tls_interception" };
        return verdict;
}

Ruling attempt_judge(const Rules *rules, const Attempt *attempt) {
        const Target *target = &attempt->target;
        bool is_encrypted = attempt->protocol == PROTOCOL_HTTPS;

        if (target->name[0] || attempt->protocol == PROTOCOL_DNS) {
                /* The gateway looks up no name without a dot, whatever the rules say. */
                Verdict lookup = strchr(target->name, '.') ? rules_judge_lookup(rules, target->name)
                                                           : (Verdict) { .rule = "well-formed DNS" };
                if (!lookup.allowed || attempt->protocol == PROTOCOL_DNS)
                        return (Ruling) { "lookup", lookup, false };
        }

        Verdict connection = judge_connection(rules, attempt);
        bool is_intercepted = connection.allowed && connection.terminates && is_encrypted;
        if (!connection.allowed || !connection.judges_requests || !attempt->method)
                return (Ruling) { "connection", connection, is_intercepted };

        Request request = { .method = attempt->method,
                            .path = attempt->path,
                            .has_body = attempt->has_body,
                            .is_encrypted = is_encrypted };
        return (Ruling) { "request", rules_judge_request(rules, target, &request), is_intercepted };
}

static bool has_addresses(const RuleList *list) {
        for_each_rule(rule, list)
                if (!rule->name)
                        return true;
        return false;
}

bool attempt_depends_on_address(const Rules *rules, const Attempt *attempt) {
        for (const Layer *layer = rules->layers; layer < rules->layers + rules->n_layers; layer++)
                if (has_addresses(&layer->allow.hosts) || has_addresses(&layer->allow.requests) ||
                    has_addresses(&layer->deny.hosts) || has_addresses(&layer->deny.requests) ||
                    has_addresses(&layer->exempt))
                        return attempt->target.lacks_address;
        return false;
}
