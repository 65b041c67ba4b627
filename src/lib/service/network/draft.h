/* draft.h: the allow rules of a suggested policy, while they are collected and made to fit in a policy. */
#pragma once

#include "lib/base/json.h"
#include "lib/netpolicy/request.h"

/* From the widest to the narrowest. */
typedef enum Reach {
        REACH_PORT,     /* All traffic to a port of the host. */
        REACH_REQUESTS, /* One method, on one path or on all below it. */
        REACH_PROBE,    /* "GET /", which lets a guest get far enough for the log to show its requests. */
} Reach;

typedef struct DraftRule {
        Reach reach;
        char *host;
        bool is_address;
        uint16_t port;
        bool is_raw; /* It is for traffic that the gateway cannot read as HTTP. */

        /* These are not for REACH_PORT. The path holds no wildcard, and a prefix has no final slash. */
        char method[METHOD_MAX + 1];
        char *path;
        bool counts_as_post, is_prefix;

        bool is_for_lookup; /* Any other rule for the host will do in its place. */
        bool was_allowed;   /* The log shows this as allowed, and not only as refused. */
} DraftRule;

typedef struct Draft {
        DraftRule *rules;
        size_t count;
} Draft;

void draft_done(Draft *draft);

/* Copies the rule with its strings. */
int draft_add(Draft *draft, const DraftRule *rule);

/* Sorts the rules and drops each that another one covers. If more than max rules for allowed requests remain,
 * some give way to one rule for their directory. Refused requests never lead to that, or a guest could widen
 * the policy by asking for much. */
void draft_reduce(Draft *draft, size_t max);

/* The rule as a policy has it, and as `spacectl --allow` takes it. */
json_t *draft_rule_to_json(const DraftRule *rule);
json_t *draft_rule_to_text(const DraftRule *rule);
