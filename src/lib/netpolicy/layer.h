/* layer.h: a policy or a ceiling, with its profiles, as lists of rules. */
#pragma once

#include "lib/netpolicy/request.h"
#include "lib/netpolicy/target.h"

#define RULE_TEXT_SIZE 400

/* An allow rule with methods or a path is stored as {RULE_WRAPPER: rule}. A release that knows neither would
 * take the bare rule to allow its whole host, but it skips one in which it finds no host. A deny rule is
 * stored bare, so that such a release denies the whole host. */
#define RULE_WRAPPER "requests"

typedef struct Rule {
        json_t *json; /* The name, the methods and the path borrow from this. */
        char *label;
        const char *name; /* NULL in an address rule. A wildcard's begins with its dot. */
        Ip network, mask;
        uint16_t port;         /* 0 stands for any port. */
        const json_t *methods; /* NULL stands for any method. */
        PathPattern path;
        bool is_from_profile;
} Rule;

typedef struct RuleList {
        Rule *items;
        size_t count;
} RuleList;

/* NOLINTBEGIN(bugprone-macro-parentheses): rule is a name that the loop declares. */
#define for_each_rule(rule, list)                                                                            \
        for (const Rule *rule = (list)->items; (rule) && (rule) < (list)->items + (list)->count; (rule)++)
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct RuleSet {
        RuleList hosts;    /* The rules for all traffic to their destination. */
        RuleList requests; /* Those with methods or a path. */
} RuleSet;

typedef struct Layer {
        char label[192]; /* What comes before the name of each of its rules. */
        bool allows_by_default, intercepts_all, intercepts_none;
        RuleSet allow, deny;
        RuleList exempt;
} Layer;

/* Fills in a zeroed layer, which needs layer_done() even after a failure. A NULL policy allows nothing. */
int layer_parse(const json_t *policy, const json_t *profiles, Layer *layer);
void layer_done(Layer *layer);

/* The verb begins the label of each rule. */
int rule_list_add(RuleList *list, const json_t *destinations, const char *verb);
void rule_list_done(RuleList *list);

bool rule_is_about_requests(const json_t *rule);

bool rule_names(const Rule *rule, const char *name);

/* These look at the host and the port, and not at methods or paths. */
bool rule_applies(const Rule *rule, const Target *target);
const Rule *rule_find_by_name(const RuleList *list, const Target *target);
const Rule *rule_find_by_address(const RuleList *list, const Target *target);
const Rule *rule_find(const RuleList *list, const Target *target);
