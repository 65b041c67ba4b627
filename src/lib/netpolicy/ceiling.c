/* ceiling.c: compares the rules of a policy with those of a ceiling. */
#include "lib/netpolicy/ceiling.h"

#include "lib/base/text.h"
#include "lib/task/offload.h"

/* A wildcard's name begins with its dot, so a wider wildcard names it as it would a host. */
static bool covers_destination(const Rule *outer, const Rule *inner) {
        if (outer->port != 0 && outer->port != inner->port)
                return false;
        if (outer->name)
                return inner->name && (streq(outer->name, inner->name) || rule_names(outer, inner->name));

        /* A name may lead to any address. */
        if (inner->name)
                return outer->mask == 0;
        return (inner->mask & outer->mask) == outer->mask && (inner->network & outer->mask) == outer->network;
}

/* A list can have thousands of rules for whole hosts, and comparing each with each would take too long. So
 * their destinations are kept in a set, in which the few that could cover a rule are looked up. */
typedef struct IndexedLayer {
        Layer rules;
        json_t *allowed_hosts, *denied_hosts;
} IndexedLayer;

#define NETWORK_KEY(network, mask) FORMAT("%08x/%08x", (network) & (mask), (mask))
#define HOST_KEY(destination, port) FORMAT("%s:%u", (destination), (port))

static int index_hosts(const RuleList *list, json_t **set) {
        *set = json_object();
        for_each_rule(rule, list)
                if (json_object_set_new_nocheck(
                            *set, HOST_KEY(rule->name ?: NETWORK_KEY(rule->network, rule->mask), rule->port),
                            json_true()) < 0)
                        return -ENOMEM;
        return 0;
}

static int indexed_layer_parse(const json_t *policy, const json_t *profiles, IndexedLayer *layer) {
        int r = layer_parse(policy, profiles, &layer->rules);
        if (r >= 0)
                r = index_hosts(&layer->rules.allow.hosts, &layer->allowed_hosts);
        return r < 0 ? r : index_hosts(&layer->rules.deny.hosts, &layer->denied_hosts);
}

static void indexed_layer_done(IndexedLayer *layer) {
        layer_done(&layer->rules);
        json_decref(layer->allowed_hosts);
        json_decref(layer->denied_hosts);
}

static bool has_host(const json_t *set, const char *destination, unsigned port) {
        return field(set, HOST_KEY(destination, 0U)) || field(set, HOST_KEY(destination, port));
}

/* Whether covers_destination() holds for any rule of the set. */
static bool covers_host(const json_t *set, const Rule *inner) {
        for (const char *name = inner->name; name; name = name[0] ? strchr(name + 1, '.') : NULL)
                if (has_host(set, name, inner->port))
                        return true;

        for (Ip mask = inner->name ? 0 : inner->mask;; mask <<= 1) {
                if (has_host(set, NETWORK_KEY(inner->network, mask), inner->port))
                        return true;
                if (mask == 0)
                        return false;
        }
}

/* Whether one of the list's rules matches all of the inner rule's requests that have this method. */
static bool covers_method(const RuleList *list, const Rule *inner, const Request *request,
                          bool (*matches)(const json_t *methods, const Request *request)) {
        for_each_rule(outer, list)
                if (covers_destination(outer, inner) && matches(outer->methods, request) &&
                    path_pattern_covers(&outer->path, &inner->path))
                        return true;
        return false;
}

/* Each method may be covered by a different rule. The method "*" is matched only by a rule for all. */
static bool covers_requests(const RuleList *list, const Rule *inner,
                            bool (*matches)(const json_t *methods, const Request *request)) {
        bool may_send = methods_include(inner->methods, "POST");

        for_each_text(method, inner->methods)
                if (!covers_method(list, inner, &(Request) { .method = method, .has_body = may_send },
                                   matches))
                        return false;
        return inner->methods || covers_method(list, inner, &(Request) { .method = "*" }, matches);
}

static bool includes_method(const json_t *methods, const Request *request) {
        return methods_include(methods, request->method);
}

static bool denies(const IndexedLayer *layer, const Rule *rule) {
        return covers_host(layer->denied_hosts, rule) ||
               (rule_is_about_requests(rule->json) &&
                covers_requests(&layer->rules.deny.requests, rule, includes_method));
}

static bool allows_host(const IndexedLayer *ceiling, const Rule *rule) {
        return ceiling->rules.allows_by_default || covers_host(ceiling->allowed_hosts, rule);
}

/* Whether the ceiling's deny rules leave nothing of a rule. A ceiling may well include a profile and deny a
 * part of it, and a policy that is equal to its ceiling must be within it. So a profile's rule does not
 * count, and neither does one that the policy itself denies. */
static bool is_void(const IndexedLayer *policy, const IndexedLayer *ceiling, const Rule *rule) {
        return !rule->is_from_profile && denies(ceiling, rule) && !denies(policy, rule);
}

static const char *find_excess(const IndexedLayer *policy, const IndexedLayer *ceiling) {
        static const Rule everywhere = {};

        if (policy->rules.allows_by_default && !allows_host(ceiling, &everywhere))
                return "default allow";
        for_each_rule(rule, &policy->rules.allow.hosts)
                if (!allows_host(ceiling, rule) || is_void(policy, ceiling, rule))
                        return rule->label;
        for_each_rule(rule, &policy->rules.allow.requests)
                if (!(allows_host(ceiling, rule) ||
                      covers_requests(&ceiling->rules.allow.requests, rule, methods_surely_match)) ||
                    is_void(policy, ceiling, rule))
                        return rule->label;
        return NULL;
}

typedef struct Comparison {
        const json_t *policy, *ceiling, *profiles;
        char *ret_rule;
} Comparison;

static int compare(void *userdata) {
        const Comparison *comparison = userdata;
        auto_cleanup(indexed_layer_done) IndexedLayer inner = {}, outer = {};

        int r = indexed_layer_parse(comparison->policy, comparison->profiles, &inner);
        if (r >= 0)
                r = indexed_layer_parse(comparison->ceiling, comparison->profiles, &outer);
        if (r < 0)
                return r;

        const char *excess = find_excess(&inner, &outer);
        text_make_printable(text_format(comparison->ret_rule, RULE_TEXT_SIZE, "%s", excess ?: ""));
        return !excess;
}

int policy_is_within(const json_t *policy, const json_t *ceiling, const json_t *profiles,
                     char ret_rule[RULE_TEXT_SIZE]) {
        return offload_if(json_is_large(policy) || json_is_large(ceiling), compare,
                          &(Comparison) { policy, ceiling, profiles, ret_rule });
}
