/* rules.c: judges connections, requests and lookups against the layers of a network policy. */
#include "lib/netpolicy/rules.h"

#include "lib/base/text.h"
#include "lib/egress/gateway.h"

typedef struct Range {
        uint8_t bytes[4], bits;
} Range;

/* This host, loopback, link-local, sandboxes, the clouds' metadata services, multicast and beyond. */
static const Range reserved_ranges[] = {
        { { 0 }, 8 },          { { 127 }, 8 },
        { { 169, 254 }, 16 },  { { 10, 11 }, 16 },
        { { 10, 12 }, 16 },    { { 100, 100, 100, 200 }, 32 },
        { { 192, 0, 0 }, 24 }, { { 168, 63, 129, 16 }, 32 },
        { { 224 }, 3 },
};

static const Range private_ranges[] = {
        { { 10 }, 8 }, { { 100, 64 }, 10 }, { { 172, 16 }, 12 }, { { 192, 168 }, 16 }, { { 198, 18 }, 15 },
};

static bool has_names(const RuleList *list) {
        for_each_rule(rule, list)
                if (rule->name)
                        return true;
        return false;
}

static int add_layer(Rules *rules, const char *label, const json_t *policy, const json_t *profiles) {
        Layer *layer = &rules->layers[rules->n_layers++];

        text_set(layer->label, "%.*s%s", (int) sizeof(layer->label) - 3, label, label[0] ? ": " : "");
        text_make_printable(layer->label);

        int r = layer_parse(policy, profiles, layer);
        rules->denies_names |= has_names(&layer->deny.hosts) || has_names(&layer->deny.requests);
        return r;
}

int rules_parse(const json_t *config, Rules *rules) {
        const json_t *policy = field(config, "policy"), *node = field(config, "node"),
                     *organization = field(config, "organization"), *profiles = field(config, "profiles"),
                     *ceilings = field(config, "ceilings");

        /* The other three are the policy's, the organization's and the node's. */
        rules->layers = calloc(json_array_size(ceilings) + 3, sizeof(Layer));
        if (!rules->layers)
                return -ENOMEM;

        rules->credential_rules = json_incref(field(policy, "network_credential_rules"));
        int r = add_layer(rules, "", policy, profiles);
        for_each_item(ceiling, ceilings)
                if (r >= 0)
                        r = add_layer(rules, field_text_or(ceiling, "label", "ceiling"),
                                      field(ceiling, "policy"), profiles);
        if (r >= 0 && field(organization, "ceiling"))
                r = add_layer(rules, "organization's ceiling", field(organization, "ceiling"), profiles);
        if (r >= 0 && field(node, "ceiling") && !field_bool(organization, "skips_node_ceiling"))
                r = add_layer(rules, "node's ceiling", field(node, "ceiling"), profiles);
        if (r >= 0)
                r = rule_list_add(&rules->transformed, field(policy, "header_transforms"), "headers for");
        if (r >= 0)
                r = rule_list_add(&rules->cluster, field(config, "cluster"), "the cluster's");
        if (r >= 0)
                r = rule_list_add(&rules->private_ranges, field(node, "private_ranges"), "open");
        return r < 0 ? r
                     : rule_list_add(&rules->private_ranges, field(organization, "private_ranges"), "open");
}

void rules_done(Rules *rules) {
        for (size_t i = 0; i < rules->n_layers; i++)
                layer_done(&rules->layers[i]);
        free(rules->layers);
        rule_list_done(&rules->private_ranges);
        rule_list_done(&rules->cluster);
        rule_list_done(&rules->transformed);
        json_decref(rules->credential_rules);
        *rules = (Rules) {};
}

ssize_t rules_find_transform(const Rules *rules, const char *name) {
        const RuleList *list = &rules->transformed;
        const Rule *best = NULL;

        /* An exact name is longer than any suffix of it. */
        for_each_rule(rule, list)
                if (rule_names(rule, name) && (!best || strlen(rule->name) > strlen(best->name)))
                        best = rule;
        return best ? best - list->items : -ENOENT;
}

static const Range *find_range(const Range *ranges, size_t count, Ip ip) {
        for (const Range *range = ranges; range < ranges + count; range++)
                if ((ip & ip_mask(range->bits)) == ip_from_bytes(range->bytes))
                        return range;
        return NULL;
}

bool rules_open_privately(const Rules *rules, const Target *target) {
        return rule_find_by_address(&rules->private_ranges, target);
}

static Verdict closed_range(const char *kind, const Range *range) {
        IpText network = ip_format(ip_from_bytes(range->bytes));
        Verdict verdict = {};

        text_set(verdict.rule, "%s range %s/%u", kind, network.text, range->bits);
        return verdict;
}

static Verdict closed_by(const Rule *rule) {
        Verdict verdict = {};

        text_set(verdict.rule, "%s", rule->label);
        return verdict;
}

static Verdict decided_by(const Layer *layer, const Rule *rule, bool allowed) {
        Verdict verdict = { .allowed = allowed };

        text_set(verdict.rule, "%s%s", layer->label,
                 rule      ? rule->label
                 : allowed ? "default allow"
                           : "default deny");
        return verdict;
}

/* Connections */

/* A rule that denies some requests to a name holds only if no connection can reach that server under its
 * address, or with another name on the outside. The gateway cannot know every address of a name, so it
 * guards the whole port: the rule's own, or else those of the web. */
static bool guards_port(const Layer *layer, uint16_t port) {
        for_each_rule(rule, &layer->deny.requests)
                if (rule->name && (rule->port ? rule->port == port : port == HTTP_PORT || port == HTTPS_PORT))
                        return true;
        return false;
}

/* Finds what lets a connection through one layer. An allowance that is not for the name comes first, since
 * it lets the guest choose the address. One that holds only for some requests comes last. */
static Verdict find_allowance(const Layer *layer, const Target *target, bool default_needs_name) {
        const Rule *rule = rule_find_by_address(&layer->allow.hosts, target);
        if (rule || (layer->allows_by_default && !default_needs_name))
                return decided_by(layer, rule, true);

        Verdict verdict;
        if (layer->allows_by_default) {
                verdict = decided_by(layer, NULL, true);
                verdict.by_name = true;
                if (!target->name[0])
                        verdict_deny(&verdict, "only by name, since a rule denies some requests");
                return verdict;
        }

        /* If the guest could choose the address, it could use a name's rule at another rule's address. */
        const Rule *whole = rule_find_by_name(&layer->allow.hosts, target);
        rule = whole ?: rule_find_by_name(&layer->allow.requests, target);
        rule = rule ?: rule_find_by_address(&layer->allow.requests, target);

        verdict = decided_by(layer, rule, rule);
        verdict.by_name = !rule || rule->name;
        verdict.judges_requests = rule && !whole;
        return verdict;
}

static Verdict judge_layer(const Layer *layer, const Target *target) {
        const Rule *rule = rule_find(&layer->deny.hosts, target);
        if (rule)
                return decided_by(layer, rule, false);

        /* Only an exemption for its own destination takes a connection out from under a guard. */
        const Rule *exemption = rule_find(&layer->exempt, target);
        bool is_guarded = guards_port(layer, target->port) && !(exemption && !exemption->name);
        bool is_exempt = exemption || (layer->intercepts_none && !is_guarded);

        Verdict verdict = find_allowance(layer, target, is_guarded);
        verdict.by_name |= is_guarded && exemption;
        verdict.judges_requests |= rule_find(&layer->deny.requests, target) != NULL;
        verdict.needs_http = verdict.judges_requests || ((verdict.by_name || is_guarded) && !is_exempt);
        verdict.terminates = verdict.needs_http || (layer->intercepts_all && !is_exempt);
        return verdict;
}

/* Applies the closed ranges and the ceilings to the verdict of the sandbox's own policy. */
static Verdict apply_guards(const Rules *rules, const Target *target, Verdict verdict) {
        const Range *range = find_range(reserved_ranges, ELEMENTSOF(reserved_ranges), target->ip);
        if (range && !target->lacks_address)
                return closed_range("reserved", range);

        range = find_range(private_ranges, ELEMENTSOF(private_ranges), target->ip);
        if (range && !rules_open_privately(rules, target))
                return closed_range("private", range);

        const Rule *inside = rule_find_by_address(&rules->cluster, target);
        if (inside && !target->lacks_address && !rules_open_privately(rules, target))
                return closed_by(inside);

        for (size_t i = 1; verdict.allowed && i < rules->n_layers; i++) {
                Verdict ceiling = judge_layer(&rules->layers[i], target);
                if (!ceiling.allowed)
                        return ceiling;

                verdict.by_name |= ceiling.by_name;
                verdict.judges_requests |= ceiling.judges_requests;
                verdict.needs_http |= ceiling.needs_http;
                verdict.terminates |= ceiling.terminates;
        }
        return verdict;
}

Verdict rules_judge(const Rules *rules, const Target *target) {
        Verdict verdict = judge_layer(&rules->layers[0], target);

        verdict.terminates |= target->port == HTTPS_PORT && rules_find_transform(rules, target->name) >= 0;
        return apply_guards(rules, target, verdict);
}

Verdict rules_judge_proxy(const Rules *rules, const Target *proxy, bool uses_tls) {
        Verdict verdict = apply_guards(rules, proxy, (Verdict) { .allowed = true });

        if (verdict.allowed && (verdict.needs_http || (verdict.terminates && uses_tls)))
                return (Verdict) { .rule = "a ceiling that allows it only for HTTP and HTTPS" };
        return verdict;
}

bool rules_deny_requests_by_name(const Rules *rules, const Target *target) {
        for (size_t i = 0; i < rules->n_layers; i++)
                if (rule_find_by_name(&rules->layers[i].deny.requests, target))
                        return true;
        return false;
}

void verdict_deny(Verdict *verdict, const char *condition) {
        text_set(verdict->rule, "%s", FORMAT("%s, %s", verdict->rule, condition));
        verdict->allowed = false;
}

/* Requests */

bool credential_rule_covers(const json_t *rule, const Target *target, const Request *request) {
        const json_t *destination = field(rule, "destination");

        return request->is_encrypted && field_is(destination, "exact_host", target->name) &&
               field_int_or(destination, "port", HTTPS_PORT) == target->port &&
               methods_include(field(rule, "supported_http_methods"), request->method) &&
               path_is_under(request->path, field_text_or(destination, "path_prefix", ""));
}

/* A profile says what is enough for downloads. Whoever adds a credential rule for one of its hosts means the
 * requests that the rule covers to be made, so those pass too. */
static const json_t *find_credential_rule(const Rules *rules, const Target *target, const Request *request) {
        bool is_in_profile = false;

        for_each_rule(rule, &rules->layers[0].allow.requests)
                is_in_profile = is_in_profile || (rule->is_from_profile && rule_applies(rule, target));
        for_each_item(rule, rules->credential_rules)
                if (is_in_profile && credential_rule_covers(rule, target, request))
                        return rule;
        return NULL;
}

static Verdict judge_request(const Rules *rules, const Layer *layer, const Target *target,
                             const Request *request, const RequestPath *path) {
        for_each_rule(rule, &layer->deny.requests)
                if (path_may_match(&rule->path, path) && rule_applies(rule, target) &&
                    methods_may_match(rule->methods, request))
                        return decided_by(layer, rule, false);
        for_each_rule(rule, &layer->allow.requests)
                if (path_surely_matches(&rule->path, path) && rule_applies(rule, target) &&
                    methods_surely_match(rule->methods, request))
                        return decided_by(layer, rule, true);

        const Rule *rule = rule_find(&layer->allow.hosts, target);
        Verdict verdict = decided_by(layer, rule, rule || layer->allows_by_default);
        const json_t *credential_rule = !verdict.allowed && layer == rules->layers
                                                ? find_credential_rule(rules, target, request)
                                                : NULL;
        if (credential_rule) {
                text_set(verdict.rule, "credential rule %s", field_text_or(credential_rule, "rule_id", ""));
                verdict.allowed = true;
        }
        return verdict;
}

Verdict rules_judge_request(const Rules *rules, const Target *target, const Request *request) {
        RequestPath path = path_examine(request->path);
        Verdict verdict = judge_request(rules, &rules->layers[0], target, request, &path);

        for (size_t i = 1; verdict.allowed && i < rules->n_layers; i++) {
                Verdict ceiling = judge_request(rules, &rules->layers[i], target, request, &path);
                if (!ceiling.allowed)
                        return ceiling;
        }
        return verdict;
}

/* Lookups */

static const Rule *find_on_any_port(const RuleList *list, const char *name) {
        for_each_rule(rule, list)
                if (rule_names(rule, name))
                        return rule;
        return NULL;
}

/* A name that is denied only on one port, or only for some requests, still resolves. */
static Verdict judge_lookup(const Layer *layer, const char *name) {
        for_each_rule(rule, &layer->deny.hosts)
                if (rule->port == 0 && rule_names(rule, name))
                        return decided_by(layer, rule, false);

        const Rule *rule =
                find_on_any_port(&layer->allow.hosts, name) ?: find_on_any_port(&layer->allow.requests, name);
        return decided_by(layer, rule, rule || layer->allows_by_default);
}

/* A cluster's resolver would list its Services and pods. Nothing that it names can be reached, unless the
 * operator has opened some private range. */
static Verdict apply_guards_to_lookup(const Rules *rules, const char *name, Verdict verdict) {
        const Rule *inside = find_on_any_port(&rules->cluster, name);
        if (inside && rules->private_ranges.count == 0)
                return closed_by(inside);

        for (size_t i = 1; verdict.allowed && i < rules->n_layers; i++) {
                Verdict ceiling = judge_lookup(&rules->layers[i], name);
                if (!ceiling.allowed)
                        return ceiling;
        }
        return verdict;
}

Verdict rules_judge_lookup(const Rules *rules, const char *name) {
        return apply_guards_to_lookup(rules, name, judge_lookup(&rules->layers[0], name));
}

Verdict rules_judge_proxy_lookup(const Rules *rules, const char *name) {
        return apply_guards_to_lookup(rules, name, (Verdict) { .allowed = true });
}
