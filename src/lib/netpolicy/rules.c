/* rules.c: parses the layers of a network policy, and judges targets and lookups against them. */
#include "lib/netpolicy/rules.h"

#include <arpa/inet.h>

#include "lib/base/text.h"
#include "lib/egress/gateway.h"

#define LABEL_MAX 63
#define MAPPED_BITS 96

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

IpText ip_format(Ip ip) {
        IpText out;

        inet_ntop(AF_INET, &(uint32_t) { htonl(ip) }, out.text, sizeof(out.text));
        return out;
}

bool ip_parse(const char *text, Ip *ret) {
        uint32_t address;

        if (!text || inet_pton(AF_INET, text, &address) != 1)
                return false;
        *ret = ntohl(address);
        return true;
}

bool host_name_parse(const char *text, size_t length, char ret[HOST_NAME_SIZE]) {
        ret[0] = '\0';
        if (length > 0 && text[length - 1] == '.')
                length--;
        if (length >= HOST_NAME_SIZE)
                return false;

        memcpy(ret, text, length);
        ret[length] = '\0';
        text_to_lower(ret);

        for (const char *label = ret;; label++) {
                size_t size = strspn(label, LETTERS DIGITS "-_");
                if (size == 0 || size > LABEL_MAX)
                        break;
                if (label + size == ret + length && strspn(label, DIGITS) < size)
                        return true;

                label += size;
                if (*label != '.')
                        break;
        }
        ret[0] = '\0';
        return false;
}

static Ip mask_of(int64_t bits) {
        return bits == 0 ? 0 : UINT32_MAX << (32 - bits);
}

static Ip ip_of(const uint8_t bytes[4]) {
        return (Ip) bytes[0] << 24 | (Ip) bytes[1] << 16 | (Ip) bytes[2] << 8 | bytes[3];
}

/* Parses an address or a range. Returns false for IPv6, unless it is mapped IPv4. */
static bool parse_network(const char *text, Rule *rule) {
        size_t length = strcspn(text, "/");
        const char *address = FORMAT("%.*s", (int) length, text);
        struct in6_addr six;

        bool is_mapped = inet_pton(AF_INET6, address, &six) == 1 && IN6_IS_ADDR_V4MAPPED(&six);
        int64_t skipped = is_mapped ? MAPPED_BITS : 0, bits = skipped + 32;
        if (is_mapped)
                rule->network = ip_of(six.s6_addr + MAPPED_BITS / 8);
        if ((!is_mapped && !ip_parse(address, &rule->network)) ||
            (text[length] && parse_decimal(text + length + 1, bits, &bits) < 0) || bits < skipped)
                return false;

        rule->mask = mask_of(bits - skipped);
        rule->network &= rule->mask;
        return true;
}

static int add_rules(RuleList *list, const json_t *destinations, const char *verb) {
        Rule *items =
                reallocarray(list->items, list->count + json_array_size(destinations) + 1, sizeof(Rule));
        if (!items)
                return -ENOMEM;

        list->items = items;
        for_each_item(destination, destinations) {
                const char *name =
                        field_text_or(destination, "domain", field_text(destination, "wildcard_domain"));
                const char *text =
                        name ? name
                             : field_text_or(destination, "ip", field_text_or(destination, "cidr", ""));
                Rule rule = { .port = (uint16_t) field_int(destination, "port") };

                if (!name && !parse_network(text, &rule))
                        continue;

                rule.label = strdup(FORMAT("%s %s%s", verb, text, rule.port ? FORMAT(":%u", rule.port) : ""));
                rule.name = name ? strdup(name + (name[0] == '*')) : NULL;
                items[list->count++] = rule;
                if (!rule.label || (name && !rule.name))
                        return -ENOMEM;
        }
        return 0;
}

static bool has_names(const RuleList *list) {
        for (size_t i = 0; i < list->count; i++)
                if (list->items[i].name)
                        return true;
        return false;
}

static int add_layer(Rules *rules, const char *label, const json_t *policy, const json_t *profiles) {
        const json_t *egress = field(policy, "egress");
        Layer *layer = &rules->layers[rules->n_layers++];

        *layer = (Layer) {
                .label = label,
                .allows_by_default = field_is(egress, "default_action", "allow"),
                .intercepts_all = field_is(policy, "tls_interception", "on"),
                .intercepts_none = field_is(policy, "tls_interception", "off"),
        };

        int r = add_rules(&layer->allow, field(egress, "allow"), "allow");
        if (r >= 0)
                r = add_rules(&layer->deny, field(egress, "deny"), "deny");
        if (r >= 0)
                r = add_rules(&layer->exempt, field(policy, "tls_interception_exemptions"), "exempt");
        for_each_text(name, field(policy, "profiles")) {
                const json_t *profile = field(profiles, name);
                if (r >= 0)
                        r = add_rules(&layer->allow, field(profile, "allow"),
                                      FORMAT("profile %s: allow", name));
                if (r >= 0)
                        r = add_rules(&layer->exempt, field(profile, "tls_interception_exemptions"),
                                      "exempt");
        }

        rules->denies_names |= has_names(&layer->deny);
        return r;
}

int rules_parse(const json_t *config, Rules *rules) {
        const json_t *node = field(config, "node"), *organization = field(config, "organization"),
                     *profiles = field(config, "profiles");

        int r = add_layer(rules, "", field(config, "policy"), profiles);
        if (r >= 0 && field(organization, "ceiling"))
                r = add_layer(rules, "organization's ceiling: ", field(organization, "ceiling"), profiles);
        if (r >= 0 && field(node, "ceiling") && !field_bool(organization, "skips_node_ceiling"))
                r = add_layer(rules, "node's ceiling: ", field(node, "ceiling"), profiles);
        if (r >= 0)
                r = add_rules(&rules->transformed, field(field(config, "policy"), "header_transforms"),
                              "headers for");
        if (r >= 0)
                r = add_rules(&rules->private_ranges, field(node, "private_ranges"), "open");
        return r < 0 ? r : add_rules(&rules->private_ranges, field(organization, "private_ranges"), "open");
}

static void list_done(RuleList *list) {
        for (size_t i = 0; i < list->count; i++) {
                free(list->items[i].label);
                free(list->items[i].name);
        }
        free(list->items);
}

void rules_done(Rules *rules) {
        for (size_t i = 0; i < rules->n_layers; i++) {
                list_done(&rules->layers[i].allow);
                list_done(&rules->layers[i].deny);
                list_done(&rules->layers[i].exempt);
        }
        list_done(&rules->private_ranges);
        list_done(&rules->transformed);
        *rules = (Rules) {};
}

static bool names(const Rule *rule, const char *name) {
        if (!rule->name || rule->name[0] != '.')
                return streq(rule->name, name);

        size_t length = strlen(name), suffix = strlen(rule->name);
        return length > suffix && streq(name + length - suffix, rule->name);
}

static const Rule *find_by_name(const RuleList *list, const char *name, uint16_t port, bool on_any_port) {
        for (const Rule *rule = list->items; rule < list->items + list->count; rule++)
                if ((on_any_port || rule->port == 0 || rule->port == port) && names(rule, name))
                        return rule;
        return NULL;
}

static const Rule *find_by_address(const RuleList *list, const Target *target) {
        for (const Rule *rule = list->items; rule < list->items + list->count; rule++)
                if (!rule->name && (rule->port == 0 || rule->port == target->port) &&
                    (target->ip & rule->mask) == rule->network)
                        return rule;
        return NULL;
}

ssize_t rules_find_transform(const Rules *rules, const char *name) {
        const RuleList *list = &rules->transformed;
        const Rule *best = NULL;

        /* An exact name is longer than any suffix of it. */
        for (const Rule *rule = list->items; rule < list->items + list->count; rule++)
                if (names(rule, name) && (!best || strlen(rule->name) > strlen(best->name)))
                        best = rule;
        return best ? best - list->items : -ENOENT;
}

static const Range *find_range(const Range *ranges, size_t count, Ip ip) {
        for (const Range *range = ranges; range < ranges + count; range++)
                if ((ip & mask_of(range->bits)) == ip_of(range->bytes))
                        return range;
        return NULL;
}

bool rules_open_privately(const Rules *rules, const Target *target) {
        return find_by_address(&rules->private_ranges, target);
}

static Verdict closed_range(const char *kind, const Range *range) {
        IpText network = ip_format(ip_of(range->bytes));
        Verdict verdict = {};

        text_set(verdict.rule, "%s range %s/%u", kind, network.text, range->bits);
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

static Verdict judge_layer(const Layer *layer, const Target *target) {
        const Rule *rule = find_by_address(&layer->deny, target);
        if (!rule)
                rule = find_by_name(&layer->deny, target->name, target->port, false);
        if (rule)
                return decided_by(layer, rule, false);

        rule = find_by_address(&layer->allow, target);
        bool by_name = !rule && !layer->allows_by_default;
        if (by_name)
                rule = find_by_name(&layer->allow, target->name, target->port, false);

        Verdict verdict = decided_by(layer, rule, rule || layer->allows_by_default);
        bool is_exempt = layer->intercepts_none || find_by_address(&layer->exempt, target) ||
                         find_by_name(&layer->exempt, target->name, target->port, false);

        verdict.by_name = by_name;
        verdict.needs_http = by_name && !is_exempt;
        verdict.terminates = (by_name || layer->intercepts_all) && !is_exempt;
        return verdict;
}

/* Applies the closed ranges and the ceilings to the verdict of the sandbox's own policy. */
static Verdict apply_guards(const Rules *rules, const Target *target, Verdict verdict) {
        const Range *range = find_range(reserved_ranges, ELEMENTSOF(reserved_ranges), target->ip);
        if (range)
                return closed_range("reserved", range);

        range = find_range(private_ranges, ELEMENTSOF(private_ranges), target->ip);
        if (range && !rules_open_privately(rules, target))
                return closed_range("private", range);

        for (size_t i = 1; verdict.allowed && i < rules->n_layers; i++) {
                Verdict ceiling = judge_layer(&rules->layers[i], target);
                if (!ceiling.allowed)
                        return ceiling;

                verdict.by_name |= ceiling.by_name;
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

static Verdict judge_lookup(const Layer *layer, const char *name) {
        const Rule *rule = find_by_name(&layer->deny, name, 0, false);
        if (rule)
                return decided_by(layer, rule, false);

        rule = find_by_name(&layer->allow, name, 0, true);
        return decided_by(layer, rule, rule || layer->allows_by_default);
}

static Verdict apply_ceilings_to_lookup(const Rules *rules, const char *name, Verdict verdict) {
        for (size_t i = 1; verdict.allowed && i < rules->n_layers; i++) {
                Verdict ceiling = judge_lookup(&rules->layers[i], name);
                if (!ceiling.allowed)
                        return ceiling;
        }
        return verdict;
}

Verdict rules_judge_lookup(const Rules *rules, const char *name) {
        return apply_ceilings_to_lookup(rules, name, judge_lookup(&rules->layers[0], name));
}

Verdict rules_judge_proxy_lookup(const Rules *rules, const char *name) {
        return apply_ceilings_to_lookup(rules, name, (Verdict) { .allowed = true });
}
