/* layer.c: parses a policy or a ceiling into lists of rules, and finds the rules that apply to a target. */
#include "lib/netpolicy/layer.h"

#include <arpa/inet.h>

#include "lib/base/text.h"

#define MAPPED_BITS 96

/* Parses an address or a range. Returns false for IPv6, unless it is mapped IPv4. */
static bool parse_network(const char *text, Rule *rule) {
        size_t length = strcspn(text, "/");
        const char *address = FORMAT("%.*s", (int) length, text);
        struct in6_addr six;

        bool is_mapped = inet_pton(AF_INET6, address, &six) == 1 && IN6_IS_ADDR_V4MAPPED(&six);
        int64_t skipped = is_mapped ? MAPPED_BITS : 0, bits = skipped + 32;
        if (is_mapped)
                rule->network = ip_from_bytes(six.s6_addr + MAPPED_BITS / 8);
        if ((!is_mapped && !ip_parse(address, &rule->network)) ||
            (text[length] && parse_decimal(text + length + 1, bits, &bits) < 0) || bits < skipped)
                return false;

        rule->mask = ip_mask(bits - skipped);
        rule->network &= rule->mask;
        return true;
}

static char *describe_rule(const Rule *rule, const char *verb, const char *host) {
        char label[RULE_TEXT_SIZE];

        text_set(label, "%s %s%s%s%s%s%.*s%s", verb, JOIN(rule->methods, ","), rule->methods ? " " : "", host,
                 rule->port ? FORMAT(":%u", rule->port) : "", rule->path.length > 0 ? " " : "",
                 (int) rule->path.length, rule->path.text,
                 rule->path.length > 0 && rule->path.is_prefix ? "/**" : "");
        return strdup(label);
}

static int add_rule(RuleList *list, json_t *json, const char *verb, bool is_from_profile) {
        const char *name = field_text_or(json, "domain", field_text(json, "wildcard_domain"));
        const char *host = name ?: field_text_or(json, "ip", field_text_or(json, "cidr", ""));
        Rule rule = {
                .port = (uint16_t) field_int(json, "port"),
                .methods = field(json, "methods"),
                .path = field_text(json, "path") ? path_pattern(field_text(json, "path"))
                                                 : path_prefix(field_text_or(json, "path_prefix", "")),
                .is_from_profile = is_from_profile,
        };

        if (!name && !parse_network(host, &rule))
                return 0;

        Rule *items = reallocarray(list->items, list->count + 1, sizeof(Rule));
        if (!items)
                return -ENOMEM;

        rule.json = json_incref(json);
        rule.name = name ? name + (name[0] == '*') : NULL;
        rule.label = describe_rule(&rule, verb, host);
        list->items = items;
        items[list->count++] = rule;
        return rule.label ? 0 : -ENOMEM;
}

int rule_list_add(RuleList *list, const json_t *destinations, const char *verb) {
        int r = 0;

        for_each_item(destination, destinations)
                if (r >= 0)
                        r = add_rule(list, destination, verb, false);
        return r;
}

void rule_list_done(RuleList *list) {
        for_each_rule(rule, list) {
                free(rule->label);
                json_decref(rule->json);
        }
        free(list->items);
        *list = (RuleList) {};
}

bool rule_is_about_requests(const json_t *rule) {
        return field(rule, "methods") || field(rule, "path") || field(rule, "path_prefix");
}

static int add_rules(RuleSet *set, const json_t *rules, const char *verb, bool is_from_profile) {
        int r = 0;

        for_each_item(stored, rules) {
                json_t *rule = field(stored, RULE_WRAPPER) ?: stored;

                if (r >= 0)
                        r = add_rule(rule_is_about_requests(rule) ? &set->requests : &set->hosts, rule, verb,
                                     is_from_profile);
        }
        return r;
}

int layer_parse(const json_t *policy, const json_t *profiles, Layer *layer) {
        const json_t *egress = field(policy, "egress");

        layer->allows_by_default = field_is(egress, "default_action", "allow");
        layer->intercepts_all = field_is(policy, "tls_interception", "on");
        layer->intercepts_none = field_is(policy, "tls_interception", "off");

        int r = add_rules(&layer->allow, field(egress, "allow"), "allow", false);
        if (r >= 0)
                r = add_rules(&layer->deny, field(egress, "deny"), "deny", false);
        if (r >= 0)
                r = rule_list_add(&layer->exempt, field(policy, "tls_interception_exemptions"), "exempt");
        for_each_text(name, field(policy, "profiles")) {
                const json_t *profile = field(profiles, name);

                if (r >= 0)
                        r = add_rules(&layer->allow, field(profile, "allow"),
                                      FORMAT("profile %s: allow", name), true);
                if (r >= 0)
                        r = rule_list_add(&layer->exempt, field(profile, "tls_interception_exemptions"),
                                          "exempt");
        }
        return r;
}

void layer_done(Layer *layer) {
        rule_list_done(&layer->allow.hosts);
        rule_list_done(&layer->allow.requests);
        rule_list_done(&layer->deny.hosts);
        rule_list_done(&layer->deny.requests);
        rule_list_done(&layer->exempt);
}

bool rule_names(const Rule *rule, const char *name) {
        if (!rule->name || !name)
                return false;
        if (rule->name[0] != '.')
                return streq(rule->name, name);

        size_t length = strlen(name), suffix = strlen(rule->name);
        return length > suffix && streq(name + length - suffix, rule->name);
}

bool rule_applies(const Rule *rule, const Target *target) {
        if (rule->port != 0 && rule->port != target->port)
                return false;
        return rule->name ? rule_names(rule, target->name)
                          : !target->lacks_address && (target->ip & rule->mask) == rule->network;
}

const Rule *rule_find_by_name(const RuleList *list, const Target *target) {
        for_each_rule(rule, list)
                if (rule->name && rule_applies(rule, target))
                        return rule;
        return NULL;
}

const Rule *rule_find_by_address(const RuleList *list, const Target *target) {
        for_each_rule(rule, list)
                if (!rule->name && rule_applies(rule, target))
                        return rule;
        return NULL;
}

const Rule *rule_find(const RuleList *list, const Target *target) {
        return rule_find_by_address(list, target) ?: rule_find_by_name(list, target);
}
