/* rules.h: decides what a sandbox may reach. space-gateway and space-webhooks both ask it.
 *
 * The sandbox's policy is one layer of rules, and each ceiling that the operator has set is another. Every
 * layer must allow a target. Within a layer a deny rule beats an allow rule, and the default comes last.
 * Reserved addresses are closed whatever the layers say, and so are private ones unless the operator has
 * opened them. Nothing here touches the network. */
#pragma once

#include <netinet/in.h>

#include "lib/base/json.h"

#define HOST_NAME_SIZE 254

/* IPv4, in host order. Guests have no IPv6. */
typedef uint32_t Ip;

typedef struct IpText {
        char text[INET_ADDRSTRLEN];
} IpText;

IpText ip_format(Ip ip);
bool ip_parse(const char *text, Ip *ret);

/* Normalizes a host name to lower case with no final dot. Returns false, and an empty name, for an address or
 * for anything else that is not a host name. */
bool host_name_parse(const char *text, size_t length, char ret[HOST_NAME_SIZE]);

typedef struct Rule {
        char *label;
        char *name; /* NULL in an address rule. A wildcard's begins with its dot. */
        Ip network, mask;
        uint16_t port; /* 0 stands for any port. */
} Rule;

typedef struct RuleList {
        Rule *items;
        size_t count;
} RuleList;

typedef struct Layer {
        const char *label;
        bool allows_by_default, intercepts_all, intercepts_none;
        RuleList allow, deny, exempt;
} Layer;

typedef struct Rules {
        Layer layers[3];
        size_t n_layers;
        RuleList private_ranges;
        /* The hosts whose requests get headers, and whose TLS is intercepted for that. */
        RuleList transformed;
        bool denies_names;
} Rules;

int rules_parse(const json_t *config, Rules *rules);
void rules_done(Rules *rules);

typedef struct Target {
        char name[HOST_NAME_SIZE]; /* Empty if none is known. */
        Ip ip;
        uint16_t port;
} Target;

typedef struct Verdict {
        bool allowed;
        bool by_name;    /* Allowed for its name alone, so the guest's address must not be used. */
        bool needs_http; /* Nothing but HTTP may pass, since each request's host must be checked. */
        bool terminates; /* TLS must be intercepted. */
        char rule[400];
} Verdict;

Verdict rules_judge(const Rules *rules, const Target *target);

/* Decides whether a name may be sent to a resolver. */
Verdict rules_judge_lookup(const Rules *rules, const char *name);

/* These judge a sandbox's own proxy. The closed ranges and the ceilings apply to it, and the sandbox's policy
 * does not. */
Verdict rules_judge_proxy(const Rules *rules, const Target *proxy, bool uses_tls);
Verdict rules_judge_proxy_lookup(const Rules *rules, const char *name);

/* Returns the index in the policy's header_transforms of the one for that name: the exact one, or else the
 * longest wildcard. Returns -ENOENT if there is none. */
ssize_t rules_find_transform(const Rules *rules, const char *name);

/* True if the target is in a private range that the operator has opened. Those are reached without the node's
 * proxy. */
bool rules_open_privately(const Rules *rules, const Target *target);
