/* rules.h: what a sandbox may reach. Its policy and each of the operator's ceilings is a layer, and every
 * layer must allow a target. Nothing here touches the network. */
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

/* Gives lower case with no final dot. False, and an empty name, unless it is a host's name and not an
 * address. */
bool host_name_parse(const char *text, size_t length, char ret[HOST_NAME_SIZE]);

typedef struct Rule {
        char *label;
        char *name; /* NULL in an address rule. A wildcard's begins with its dot. */
        Ip network, mask;
        uint16_t port; /* 0: any. */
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
        RuleList transformed; /* The hosts whose requests are given headers, so that their TLS is opened. */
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
        bool terminates; /* TLS must be opened. */
        char rule[400];
} Verdict;

Verdict rules_judge(const Rules *rules, const Target *target);

/* Whether a name may be sent to a resolver. */
Verdict rules_judge_lookup(const Rules *rules, const char *name);

/* Of a sandbox's own proxy. The closed ranges and the ceilings hold for it, and the sandbox's policy does
 * not. */
Verdict rules_judge_proxy(const Rules *rules, const Target *proxy, bool uses_tls);
Verdict rules_judge_proxy_lookup(const Rules *rules, const char *name);

/* The place in the policy's header_transforms of the one for that name: the exact one, or else the longest
 * wildcard. -ENOENT if there is none. */
ssize_t rules_find_transform(const Rules *rules, const char *name);

/* The operator's own networks, which no proxy stands before. */
bool rules_open_privately(const Rules *rules, const Target *target);
