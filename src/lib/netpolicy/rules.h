/* rules.h: decides what a sandbox may reach. space-gateway, space-webhooks and the API all ask it.
 *
 * The sandbox's policy is one layer of rules, and each ceiling is another: those of its keys, of its
 * organization and of the node. Every layer must allow a target. Within a layer a deny rule beats an allow
 * rule, and the default comes last. Reserved addresses are closed whatever the layers say, and so are private
 * ones unless the operator has opened them.
 *
 * A connection is judged first. If a rule with methods or a path bears on it, it may carry nothing but HTTP
 * that the gateway can read, and each request is judged too. Nothing here touches the network. */
#pragma once

#include "lib/netpolicy/layer.h"

typedef struct Rules {
        Layer *layers; /* The first is the policy. */
        size_t n_layers;
        RuleList private_ranges;
        RuleList cluster; /* The networks and the domain of the Kubernetes cluster that the node is in. */
        /* The hosts whose requests get headers, and whose TLS is intercepted for that. */
        RuleList transformed;
        json_t *credential_rules;
        bool denies_names;
} Rules;

/* The config has the "policy", the settings of the "node" and the "organization", further "ceilings" as
 * [{label, policy}], and by name the "profiles" that any of them includes. */
int rules_parse(const json_t *config, Rules *rules);
void rules_done(Rules *rules);

typedef struct Verdict {
        bool allowed;
        bool by_name;         /* Allowed for its name alone, so the guest's address must not be used. */
        bool needs_http;      /* Nothing but HTTP may pass, since each request's host must be checked. */
        bool terminates;      /* TLS must be intercepted. */
        bool judges_requests; /* Each request must also pass rules_judge_request(). */
        char rule[RULE_TEXT_SIZE];
} Verdict;

/* The condition of a verdict with needs_http. `net check` must word it as the gateway does. */
#define ONLY_FOR_HTTP "only for HTTP and HTTPS"

/* Turns an allowance into a denial that names the condition which was not met. */
void verdict_deny(Verdict *verdict, const char *condition);

Verdict rules_judge(const Rules *rules, const Target *target);

/* Judges a request on a connection that rules_judge() has allowed. */
Verdict rules_judge_request(const Rules *rules, const Target *target, const Request *request);

/* True if a rule denies some requests to the target's name. */
bool rules_deny_requests_by_name(const Rules *rules, const Target *target);

/* Whether one of a policy's network_credential_rules gives its headers to the request. */
bool credential_rule_covers(const json_t *rule, const Target *target, const Request *request);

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
